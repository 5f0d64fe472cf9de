apiVersion: v2
name: weir
description: Stores webhooks and event streams in ClickHouse, byte for byte and exactly once
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"
