package main

import (
	"encoding/binary"
	"errors"
	"math"
)

// The fields that lead from an export request to its spans.
const resourceSpansField, scopeSpansField, spansField = 1, 2, 2

const varintType, fixed64Type, bytesType = 0, 1, 2

type message []byte

func (m message) varint(field, number uint64) message {
	return binary.AppendUvarint(binary.AppendUvarint(m, field<<3|varintType), number)
}

func (m message) fixed64(field, number uint64) message {
	return binary.LittleEndian.AppendUint64(binary.AppendUvarint(m, field<<3|fixed64Type), number)
}

// header opens a field whose bytes are still to come.
func (m message) header(field uint64, length int) message {
	return binary.AppendUvarint(binary.AppendUvarint(m, field<<3|bytesType), uint64(length))
}

func (m message) bytes(field uint64, content []byte) message {
	return append(m.header(field, len(content)), content...)
}

func (a attribute) encode() message {
	return message{}.bytes(1, []byte(a.Key)).bytes(2, a.Value.encode())
}

func (v value) encode() (encoded message) {
	switch {
	case v.StringValue != nil:
		return encoded.bytes(1, []byte(*v.StringValue))
	case v.BoolValue != nil && *v.BoolValue:
		return encoded.varint(2, 1)
	case v.BoolValue != nil:
		return encoded.varint(2, 0)
	case v.IntValue != "":
		number, _ := v.IntValue.Int64()
		return encoded.varint(3, uint64(number))
	case v.DoubleValue != nil:
		return encoded.fixed64(4, math.Float64bits(*v.DoubleValue))
	case v.ArrayValue != nil:
		var items message
		for _, item := range v.ArrayValue.Values {
			items = items.bytes(1, item.encode())
		}
		return encoded.bytes(5, items)
	}
	return encoded
}

// countAt counts the fields at the end of a path, in messages that have only fields of bytes.
func (m message) countAt(path ...uint64) (found int, err error) {
	if len(path) == 0 {
		return 1, nil
	}
	for len(m) > 0 {
		tag, tagBytes := binary.Uvarint(m)
		length, lengthBytes := binary.Uvarint(m[max(0, tagBytes):])
		if tagBytes <= 0 || lengthBytes <= 0 || tag&7 != bytesType || length > uint64(len(m)-tagBytes-lengthBytes) {
			return 0, errors.New("a request is damaged")
		}
		m = m[tagBytes+lengthBytes:]
		if tag>>3 == path[0] {
			within, err := m[:length].countAt(path[1:]...)
			if err != nil {
				return 0, err
			}
			found += within
		}
		m = m[length:]
	}
	return found, nil
}
