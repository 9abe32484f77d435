//go:build kernel

package e2e

import (
	"net"
	"os"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"
)

// openWith opens a file with some flags.
type openWith struct {
	Path  string
	Flags int
}

func (o openWith) perform() error { return openAt(unix.AT_FDCWD, o.Path, o.Flags) }

// dropProgram copies the kit's busybox to a path that ends in "true", and runs it there.
type dropProgram struct{ Path string }

func (d dropProgram) perform() error {
	if err := copyProgram(d.Path, kit(os.Getenv(kitVariable)).busybox()); err != nil {
		return unexpected(err)
	}
	return runProgram{Path: d.Path}.perform()
}

// attempt makes a syscall whose other arguments are zero, and succeeds whatever comes of it.
type attempt struct{ Number, First uintptr }

func (a attempt) perform() error {
	_, _, _ = unix.Syscall(a.Number, a.First, 0, 0)
	return nil
}

// giveAway changes a file's owner, which takes CAP_CHOWN.
type giveAway struct{ Path string }

func (g giveAway) perform() error { return os.Chown(g.Path, nobody, nobody) }

// newName makes a link of a kind, or renames.
type newName struct{ Kind, Source, Path string }

func (n newName) perform() error {
	return map[string]func(string, string) error{"hard": os.Link, "symbolic": os.Symlink, "rename": unix.Rename}[n.Kind](n.Source, n.Path)
}

// askName sends a question to loopback, and awaits no answer.
type askName struct{ Name string }

func (a askName) perform() error {
	question := dnsmessage.Question{Name: dnsmessage.MustNewName(a.Name + "."), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}
	message, err := (&dnsmessage.Message{Questions: []dnsmessage.Question{question}}).Pack()
	if err != nil {
		return unexpected(err)
	}
	conn, err := net.Dial("udp", "127.0.0.1:53")
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Write(message)
	return err
}
