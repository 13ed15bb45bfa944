"""Reads an OTLP request with OpenTelemetry's own packages, and prints it as OTLP's JSON."""

import json
import sys
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

request = ExportTraceServiceRequest.FromString(Path(sys.argv[1]).read_bytes())
size = request.ByteSize()
request.DiscardUnknownFields()
assert request.ByteSize() == size, "it has fields that OTLP lacks"

known = {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}
plain = MessageToDict(request, use_integers_for_enums=True)
spans = request.resource_spans[0].scope_spans[0].spans
for span, shown in zip(spans, plain["resourceSpans"][0]["scopeSpans"][0]["spans"]):
    assert 0 < span.start_time_unix_nano <= span.end_time_unix_nano
    for attribute in span.attributes:
        assert attribute.key in known or not attribute.key.startswith("gen_ai."), attribute.key
    shown.update(traceId=span.trace_id.hex(), spanId=span.span_id.hex(), parentSpanId=span.parent_span_id.hex())
    shown["links"] = [{"traceId": link.trace_id.hex(), "spanId": link.span_id.hex()} for link in span.links]
print(json.dumps(plain))
