//! The messages of opentelemetry.proto.collector.trace.v1, as tables.

#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    /// Hex in JSON; the number is its usual length.
    Id(usize),
    Bytes,
    Bool,
    Int64,
    Uint32,
    Fixed32,
    Fixed64,
    Double,
    /// The names' prefix, and the rest of each.
    Enum(&'static str, &'static [&'static str]),
    One(&'static Message),
    Many(&'static Message),
    Texts,
}

pub struct Field(pub u32, pub &'static str, pub Kind);

pub struct Message {
    pub fields: &'static [Field],
    /// Only its last field counts, even if that has the default value.
    pub is_choice: bool,
}

pub const FIELDS_MAX: usize = 16;

macro_rules! messages {
    ($($name:ident $is_choice:literal { $($number:literal $field:literal $kind:expr;)* })*) => {$(
        pub static $name: Message = Message {
            fields: &[$(Field($number, $field, { use Kind::*; $kind }),)*],
            is_choice: $is_choice,
        };
    )*};
}

messages! {
    REQUEST false {
        1 "resourceSpans" Many(&RESOURCE_SPANS);
    }
    RESOURCE_SPANS false {
        1 "resource" One(&RESOURCE);
        2 "scopeSpans" Many(&SCOPE_SPANS);
        3 "schemaUrl" Text;
    }
    RESOURCE false {
        1 "attributes" Many(&KEY_VALUE);
        2 "droppedAttributesCount" Uint32;
        3 "entityRefs" Many(&ENTITY_REF);
    }
    ENTITY_REF false {
        1 "schemaUrl" Text;
        2 "type" Text;
        3 "idKeys" Texts;
        4 "descriptionKeys" Texts;
        5 "idContextType" Text;
    }
    SCOPE_SPANS false {
        1 "scope" One(&SCOPE);
        2 "spans" Many(&SPAN);
        3 "schemaUrl" Text;
    }
    SCOPE false {
        1 "name" Text;
        2 "version" Text;
        3 "attributes" Many(&KEY_VALUE);
        4 "droppedAttributesCount" Uint32;
    }
    SPAN false {
        1 "traceId" Id(16);
        2 "spanId" Id(8);
        3 "traceState" Text;
        4 "parentSpanId" Id(8);
        5 "name" Text;
        6 "kind" Enum(
            "SPAN_KIND_",
            &["UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"],
        );
        7 "startTimeUnixNano" Fixed64;
        8 "endTimeUnixNano" Fixed64;
        9 "attributes" Many(&KEY_VALUE);
        10 "droppedAttributesCount" Uint32;
        11 "events" Many(&EVENT);
        12 "droppedEventsCount" Uint32;
        13 "links" Many(&LINK);
        14 "droppedLinksCount" Uint32;
        15 "status" One(&STATUS);
        16 "flags" Fixed32;
    }
    EVENT false {
        1 "timeUnixNano" Fixed64;
        2 "name" Text;
        3 "attributes" Many(&KEY_VALUE);
        4 "droppedAttributesCount" Uint32;
    }
    LINK false {
        1 "traceId" Id(16);
        2 "spanId" Id(8);
        3 "traceState" Text;
        4 "attributes" Many(&KEY_VALUE);
        5 "droppedAttributesCount" Uint32;
        6 "flags" Fixed32;
    }
    STATUS false {
        2 "message" Text;
        3 "code" Enum("STATUS_CODE_", &["UNSET", "OK", "ERROR"]);
    }
    KEY_VALUE false {
        1 "key" Text;
        2 "value" One(&ANY_VALUE);
    }
    ANY_VALUE true {
        1 "stringValue" Text;
        2 "boolValue" Bool;
        3 "intValue" Int64;
        4 "doubleValue" Double;
        5 "arrayValue" One(&ARRAY_VALUE);
        6 "kvlistValue" One(&KEY_VALUE_LIST);
        7 "bytesValue" Bytes;
    }
    ARRAY_VALUE false {
        1 "values" Many(&ANY_VALUE);
    }
    KEY_VALUE_LIST false {
        1 "values" Many(&KEY_VALUE);
    }
}
