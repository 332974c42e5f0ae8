package jobs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/quiver-cache/quiver/internal/observe/events"
)

const (
	commandLogFiles       = 10
	commandLogFileBytes   = 10 << 20
	commandLogBufferBytes = 2 << 20
	// commandLogPause lets lines gather, so that a busy server is not woken for each.
	commandLogPause = 5 * time.Millisecond
)

var errLogFull = errors.New("the last file is full")

// CommandLogStatus describes a log of commands.
type CommandLogStatus struct {
	// Stem is the path of its files, up to their number.
	Stem            string
	Files           int
	Logged, Skipped int64
}

type commandLog struct {
	*Runner
	status CommandLogStatus
	file   *os.File
	room   int
}

// StartCommandLog creates the first file in dir, which may be empty, and starts
// logging the bus's commands. It waits for the disk.
func (r *Runner) StartCommandLog(bus *events.Bus, dir string, port int) error {
	if r.dir == "" {
		return ErrNoDirectory
	}
	j, l := &r.commandLog, &commandLog{Runner: r}
	l.status.Stem = filepath.Join(dir, fmt.Sprintf("command_%d_%s_", port, r.clock().Format("20060102_150405")))
	ctx, err := j.begin(r, l.status)
	if err != nil {
		return err
	}
	if err := l.nextFile(); err != nil {
		j.end(r, err)
		return err
	}
	l.publish()
	woken := make(chan struct{}, 1)
	lines := bus.Subscribe(events.Commands, commandLogBufferBytes, func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	})
	j.background(r, "cmdlog", func() error {
		defer lines.Close()
		err := l.follow(ctx, lines, woken)
		if errors.Is(err, errLogFull) {
			err = nil
		}
		if l.file != nil {
			err = errors.Join(err, l.file.Close())
		}
		return err
	})
	return nil
}

func (l *commandLog) follow(ctx context.Context, lines *events.Subscription, woken <-chan struct{}) error {
	for {
		select {
		case <-woken:
			time.Sleep(commandLogPause)
		case <-ctx.Done():
		}
		stopped := ctx.Err() // Read first, so that the last Take has every earlier command.
		text, skipped := lines.Take()
		l.status.Skipped += skipped
		err := l.write(text)
		l.publish()
		if err != nil {
			return err
		}
		if stopped != nil {
			return stopped
		}
	}
}

// write divides text among the files at line ends.
func (l *commandLog) write(text []byte) error {
	for {
		fits := text[:bytes.LastIndexByte(text[:min(len(text), l.room)], '\n')+1]
		if _, err := l.file.Write(fits); err != nil {
			return err
		}
		l.status.Logged += int64(bytes.Count(fits, []byte("\n")))
		l.room, text = l.room-len(fits), text[len(fits):]
		if len(text) == 0 {
			return nil
		}
		if err := l.nextFile(); err != nil {
			return err
		}
	}
}

func (l *commandLog) nextFile() (err error) {
	if l.status.Files == commandLogFiles {
		return errLogFull
	}
	if full := l.file; full != nil {
		l.file, err = nil, full.Close()
		if err != nil {
			return err
		}
	}
	if l.file, err = l.create(fmt.Sprintf("%s%d.log", l.status.Stem, l.status.Files), commandLogStart); err == nil {
		l.status.Files, l.room = l.status.Files+1, commandLogFileBytes
	}
	return err
}

func (l *commandLog) publish() { l.commandLog.update(func(s *CommandLogStatus) { *s = l.status }) }

// StopCommandLog ends the log and waits until its file is closed, or reports
// false if it is not running.
func (r *Runner) StopCommandLog() bool { return r.commandLog.stop() }

// CommandLog describes the latest log.
func (r *Runner) CommandLog() (Run, CommandLogStatus) { return r.commandLog.read() }
