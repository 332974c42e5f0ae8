package process

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/coreos/go-systemd/v22/daemon"
)

func pidLine() string {
	return fmt.Sprintln(os.Getpid())
}

// WritePIDFile puts the process id in a file.
func WritePIDFile(path string) error {
	return replaceFile(path, pidLine())
}

// RemovePIDFile removes the file, unless a successor has put its own id there.
func RemovePIDFile(path string) error {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil || string(content) != pidLine() {
		return err
	}
	return os.Remove(path)
}

// WritePortFile lists the bound ports as memcached does, in lines like "TCP INET: 11211".
func WritePortFile(path string, addrs []net.Addr) error {
	var lines strings.Builder
	add := func(transport string, ip net.IP, port int) {
		family := "INET"
		if ip != nil && ip.To4() == nil {
			family = "INET6"
		}
		fmt.Fprintf(&lines, "%s %s: %d\n", transport, family, port)
	}
	for _, addr := range addrs {
		switch a := addr.(type) {
		case *net.TCPAddr:
			add("TCP", a.IP, a.Port)
		case *net.UDPAddr:
			add("UDP", a.IP, a.Port)
		}
	}
	return replaceFile(path, lines.String())
}

// replaceFile writes by renaming, so that a script that polls never reads half a file.
func replaceFile(path, content string) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(content)
	if err := errors.Join(err, file.Chmod(0o644), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// NotifyReady tells systemd that the server listens, if NOTIFY_SOCKET asks for that.
func NotifyReady() error {
	_, err := daemon.SdNotify(false, fmt.Sprintf("%s\nMAINPID=%d", daemon.SdNotifyReady, os.Getpid()))
	return err
}

// NotifyStopping tells systemd that the server has begun to stop.
func NotifyStopping() error {
	_, err := daemon.SdNotify(false, daemon.SdNotifyStopping)
	return err
}
