"""A real LangGraph agent with a tool, whose model follows a script."""

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from openinference.instrumentation import using_session
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor, SpanExporter
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from spans import Request

SESSION = "chat 7 & more"


@tool
def weather(city: str) -> str:
    """Tells the weather."""
    return f"<b>Snow</b> in {city}, 東京 is dry"


def graph():
    usage = {"input_tokens": 30, "output_tokens": 7, "total_tokens": 37}
    call = {"name": "weather", "args": {"city": "Zürich"}, "id": "call-1"}
    script = [
        AIMessage("", tool_calls=[call], usage_metadata=usage),
        AIMessage("It snows.", usage_metadata=usage),
    ]
    model = GenericFakeChatModel(messages=iter(script))
    builder = StateGraph(MessagesState)
    builder.add_node("agent", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", ToolNode([weather]))
    builder.add_edge(START, "agent")
    builder.add_conditional_edges("agent", tools_condition)
    builder.add_edge("tools", "agent")
    return builder.compile()


def run_agent(exporter: SpanExporter) -> Request:
    """Gives what the exporter was given."""
    provider, copy = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(copy))
    provider.add_span_processor(BatchSpanProcessor(exporter, max_export_batch_size=4))
    LangChainInstrumentor().instrument(tracer_provider=provider)
    try:
        with using_session(SESSION):
            state = graph().invoke({"messages": [("user", "How is Zürich?")]})
    finally:
        LangChainInstrumentor().uninstrument()
        provider.shutdown()
    assert state["messages"][-1].content == "It snows."
    return encode_spans(copy.get_finished_spans())
