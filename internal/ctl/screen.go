package ctl

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/term"
)

const (
	// Escapes that switch to the alternate screen without cursor or wrapping, and back.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"

	controlC, controlD = 3, 4
)

type update struct {
	frame view
	err   error
}

// runOnScreen keeps running if the server goes away, but fails if it was never reached.
func (t Top) runOnScreen(ctx context.Context, o *Options, keyboard, screen *os.File) error {
	cooked, err := term.MakeRaw(int(keyboard.Fd()))
	if err != nil {
		return err
	}
	defer func() { _ = term.Restore(int(keyboard.Fd()), cooked) }()
	fmt.Fprint(screen, enterScreen)
	defer fmt.Fprint(screen, leaveScreen)

	ctx, quit := context.WithCancel(ctx)
	defer quit()
	go func() {
		awaitQuitKey(keyboard)
		quit()
	}()
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	updates := make(chan update)
	go func() {
		for f, err := range t.frames(ctx, o) {
			select {
			case updates <- update{f, err}:
			case <-ctx.Done():
			}
		}
	}()

	var last view
	for status := (line{text: "Measuring…"}); ; {
		if err := draw(screen, last, status); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-resized:
		case u := <-updates:
			switch {
			case u.err == nil:
				last, status = u.frame, line{text: fmt.Sprintf("q quits; every %v", t.Interval)}
			case last == nil:
				return u.err
			default:
				status = line{"STALE, retrying: " + Text(u.err.Error()), true}
			}
		}
	}
}

func awaitQuitKey(keyboard io.Reader) {
	for keys := bufio.NewReader(keyboard); ; {
		if key, err := keys.ReadByte(); err != nil || key == 'q' || key == 'Q' || key == controlC || key == controlD {
			return
		}
	}
}

// draw overwrites every cell in one write, so that nothing flickers.
func draw(screen *os.File, f view, status line) error {
	width, height, err := term.GetSize(int(screen.Fd()))
	if err != nil {
		return err
	}
	if width == 0 || height == 0 { // A serial terminal reports no size.
		width, height = 80, 24
	}
	lines := make([]line, height)
	if f != nil {
		copy(lines, f.lines(width, height-1))
	}
	lines[height-1] = status
	var text strings.Builder
	for i, l := range lines {
		style := ""
		if l.heading {
			style = "\x1b[7m"
		}
		fmt.Fprintf(&text, "\x1b[%dH%s%s\x1b[m", i+1, style, fit(l.text, width))
	}
	_, err = screen.WriteString(text.String())
	return err
}
