package load

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"
)

// ask sends a command on a new connection, and returns its reply up to the
// first line that is not a statistic.
func (t Target) ask(ctx context.Context, command string) ([]string, error) {
	conn, err := t.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := conn.SetDeadline(time.Now().Add(t.Timeout)); err != nil {
		return nil, err
	}
	if _, err := io.WriteString(conn, command+"\r\n"); err != nil {
		return nil, err
	}
	return readLines(conn)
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

// HasCollections reports whether the server knows Arcus's collection commands.
func (t Target) HasCollections(ctx context.Context) (bool, error) {
	lines, err := t.ask(ctx, "bop count bench:absent 0..1")
	return err == nil && lines[0] == "NOT_FOUND", err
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
