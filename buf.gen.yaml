# Run with `scripts/task generate`, which builds the plugins.
version: v2
plugins:
  - local: bin/protoc-gen-go
    out: proto
    opt: paths=source_relative
  - local: bin/protoc-gen-go-vtproto
    out: proto
    opt:
      - paths=source_relative
      - features=marshal+unmarshal+unmarshal_unsafe+size
