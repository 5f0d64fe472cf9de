module github.com/weir-ingest/weir/services/e2e

go 1.26.0

require (
	github.com/prometheus/procfs v0.23.0
	golang.org/x/sync v0.25.0
)

require golang.org/x/sys v0.50.0 // indirect
