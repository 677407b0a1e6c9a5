# The shortest pipeline: the requests are full batches already, so a processor or a queue would
# only add work.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:${env:GRPC_PORT}
        # A request of 512 spans is over the default of 4 MiB.
        max_recv_msg_size_mib: 64
      http:
        endpoint: 127.0.0.1:${env:HTTP_PORT}

exporters:
  file:
    path: ${env:SPANS_FILE}
    format: ${env:SPANS_FORMAT}

service:
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [file]
