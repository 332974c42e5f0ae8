package load

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/quiver-cache/quiver/bench/internal/workload"
)

// request sends text on a new connection, and lets read take the reply.
func (t Target) request(ctx context.Context, text string, read func(io.Reader) error) error {
	conn, err := t.dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := conn.SetDeadline(time.Now().Add(t.Timeout)); err != nil {
		return err
	}
	if _, err := io.WriteString(conn, text); err != nil {
		return err
	}
	return read(conn)
}

// ask returns a command's reply up to the first line that is not a statistic.
func (t Target) ask(ctx context.Context, command string) (lines []string, err error) {
	err = t.request(ctx, command+"\r\n", func(r io.Reader) (err error) {
		lines, err = readLines(r)
		return err
	})
	return lines, err
}

func readLines(r io.Reader) (lines []string, err error) {
	scanner := bufio.NewScanner(io.LimitReader(r, 1<<20))
	for scanner.Scan() {
		lines = append(lines, scanner.Text())
		if !strings.HasPrefix(scanner.Text(), "STAT ") {
			return lines, nil
		}
	}
	if err := scanner.Err(); err != nil {
		return nil, err
	}
	return nil, errors.New("the server's reply has no end")
}

// Ping returns nil once the server answers a command.
func (t Target) Ping(ctx context.Context) error {
	_, err := t.ask(ctx, "get bench:absent")
	return err
}

// Has reports whether the server has a feature.
func (t Target) Has(ctx context.Context, feature workload.Feature) (has bool, err error) {
	request, want := feature.Probe()
	err = t.request(ctx, request, func(r io.Reader) error {
		in := bufio.NewReader(r)
		for i := range len(want) {
			if b, err := in.ReadByte(); err != nil || b != want[i] {
				return err
			}
		}
		has = true
		return nil
	})
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return false, nil // Some servers hang up on a protocol that they do not speak.
	}
	return has, err
}

// ReportedCPU returns the CPU time in the server's stats, or 0 if they give none.
func (t Target) ReportedCPU(ctx context.Context) (time.Duration, error) {
	lines, err := t.ask(ctx, "stats")
	return cpuInStats(lines), err
}

// Stat returns one of the server's stats, or nothing if it has no such one.
func (t Target) Stat(ctx context.Context, name string) (string, error) {
	lines, err := t.ask(ctx, "stats")
	for _, line := range lines {
		if value, ok := strings.CutPrefix(line, "STAT "+name+" "); ok {
			return value, nil
		}
	}
	return "", err
}

func cpuInStats(lines []string) (total time.Duration) {
	for _, line := range lines {
		words := strings.Fields(line)
		if len(words) != 3 || words[1] != "rusage_user" && words[1] != "rusage_system" {
			continue
		}
		if seconds, err := strconv.ParseFloat(words[2], 64); err == nil && seconds > 0 && seconds < 4e9 {
			total = max(total, total+time.Duration(seconds*float64(time.Second)))
		}
	}
	return total
}
