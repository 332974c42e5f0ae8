package logging

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/quiver-cache/quiver/internal/tests/must"
)

const hostile = "a\x1b]0;title\a\r\nb\u009b\u202e\x7f"

func TestAFileGetsOneJSONLineAtEveryLevel(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must.Succeed(t, err)
	defer file.Close()
	log := New(file)
	log.Logger.Trace().Msg(hostile)
	log.queue.flush(nil)
	content, err := os.ReadFile(file.Name())
	must.Succeed(t, err)
	var event struct{ Level, Message, Time string }
	if err := json.Unmarshal(content, &event); err != nil || event.Level != "trace" || event.Message != hostile || event.Time == "" {
		t.Errorf("log %q: %v", content, err)
	}
}

func TestATerminalIsGivenNothingToObey(t *testing.T) {
	t.Setenv("NO_COLOR", "1")
	var out bytes.Buffer
	log := newLog(console{&out})
	for range 2 {
		log.Logger.Warn().Str("key", hostile).Strs("keys", []string{hostile}).Err(errors.New(hostile)).Msg("é " + hostile)
	}
	log.queue.flush(nil)
	got := out.String()
	if strings.ContainsAny(got, "\x1b\a\r\u009b\u202e\x7f") || strings.Count(got, "\n") != 2 || !strings.Contains(got, `WRN é a\x1b]0;title`) {
		t.Errorf("terminal got %q", got)
	}
}

func TestAStalledReaderCostsLinesNotTime(t *testing.T) {
	reader, writer := io.Pipe()
	log := newLog(writer)
	const lines = 5000
	for range lines {
		log.Logger.Info().Msg(strings.Repeat("x", 1000))
	}
	expired := make(chan time.Time)
	close(expired)
	log.queue.flush(expired)

	go func() {
		log.queue.flush(nil)
		writer.Close()
	}()
	var written, reported uint64
	for decoder := json.NewDecoder(reader); decoder.More(); {
		var event struct{ Lines uint64 }
		must.Succeed(t, decoder.Decode(&event))
		reported += event.Lines
		if event.Lines == 0 {
			written++
		}
	}
	if reported == 0 || reported != log.queue.dropped.Load() || written+reported != lines {
		t.Errorf("%d lines written, %d reported dropped and %d counted, of %d", written, reported, log.queue.dropped.Load(), lines)
	}
}
