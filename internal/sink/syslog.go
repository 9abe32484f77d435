package sink

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/internal/finding"
)

const (
	// maxSyslogJSON leaves room for the header within the 8,096 bytes that rsyslog takes by default.
	maxSyslogJSON = 7600
	// refusalWait is how long a datagram sink listens for word that nothing is at the port.
	refusalWait = 50 * time.Millisecond

	facilityLocal0                                    = 16
	severityCritical, severityWarning, severityNotice = 2, 4, 5
)

// syslog sends RFC 5424 messages whose text is the record's JSON.
type syslog struct {
	address *url.URL
	tls     TLS
}

func (s *syslog) Check() error {
	_, err := s.tls.load()
	return err
}

func (s *syslog) Close() {}

func syslogMessage(r *finding.Record) []byte {
	severity := [...]int{finding.Notice: severityNotice, finding.Warning: severityWarning, finding.Critical: severityCritical}[r.Level()]
	return fmt.Appendf(nil, "<%d>1 %s %s sightline - %s - %s", facilityLocal0*8+severity,
		r.Time.Format("2006-01-02T15:04:05.000000Z07:00"), syslogWord(r.Hostname, 255), syslogWord(string(r.Kind), 32), r.Within(maxSyslogJSON).JSON())
}

// syslogWord makes text fit for a field of the header.
func syslogWord(s string, size int) string {
	s = strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' {
			return '_'
		}
		return r
	}, s)
	return cmp.Or(s[:min(len(s), size)], "-")
}

func (s *syslog) dial(ctx context.Context) (net.Conn, error) {
	switch s.address.Scheme {
	case "tls":
		config, err := s.tls.load()
		if err != nil {
			return nil, err
		}
		return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", s.address.Host)
	case "unix":
		return new(net.Dialer).DialContext(ctx, "unixgram", s.address.Path)
	default:
		return new(net.Dialer).DialContext(ctx, s.address.Scheme, s.address.Host)
	}
}

func (s *syslog) Send(ctx context.Context, records []*finding.Record) error {
	conn, err := s.dial(ctx)
	if err != nil {
		return steady(err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	if stream, ok := conn.(halfCloser); ok && s.address.Scheme != "unix" {
		err = sendStream(stream, records)
	} else {
		err = sendDatagrams(conn, records, s.address.Scheme == "udp")
	}
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%s did not read to the end: %w", cmp.Or(s.address.Host, s.address.Path), ctx.Err())
	}
	return steady(err)
}

type halfCloser interface {
	net.Conn
	CloseWrite() error
}

// sendStream frames messages by length (RFC 6587). Syslog acknowledges nothing, and a write succeeds
// even if the receiver is gone. So each batch has a connection of its own, and is taken once the
// receiver has closed it too: closing with data unread would reset it instead.
func sendStream(conn halfCloser, records []*finding.Record) error {
	var frames []byte
	for _, r := range records {
		message := syslogMessage(r)
		frames = fmt.Appendf(frames, "%d %s", len(message), message)
	}
	if _, err := conn.Write(frames); err != nil {
		return err
	}
	if err := conn.CloseWrite(); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, io.LimitReader(conn, maxAnswerBytes))
	return err
}

func sendDatagrams(conn net.Conn, records []*finding.Record, awaitRefusal bool) error {
	for _, r := range records {
		if _, err := conn.Write(syslogMessage(r)); err != nil {
			return err
		}
	}
	if !awaitRefusal {
		return nil
	}
	if err := conn.SetReadDeadline(time.Now().Add(refusalWait)); err != nil {
		return err
	}
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return nil
}
