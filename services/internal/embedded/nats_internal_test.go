package embedded

import (
	"log/slog"
	"testing"
)

func TestNATSSyncsEveryWrite(t *testing.T) {
	n, err := StartNATS(NATSConfig{Dir: t.TempDir()}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer n.Close()
	if !n.server.Load().JetStreamConfig().SyncAlways {
		t.Error("JetStream would confirm writes before syncing them")
	}
}
