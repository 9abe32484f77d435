package sink

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/sightline-runtime/sightline/internal/finding"
)

// The template writes what rsyslog has parsed, field by field.
const rsyslogConfig = `
global(workDirectory="%[1]s" defaultNetstreamDriverCAFile="%[1]s/ca.crt"
       defaultNetstreamDriverCertFile="%[1]s/own.crt" defaultNetstreamDriverKeyFile="%[1]s/own.key")
module(load="imudp")
module(load="imuxsock" sysSock.use="off")
module(load="imtcp")
input(type="imudp" address="127.0.0.1" port="%[2]s")
input(type="imuxsock" socket="%[1]s/log" useSpecialParser="off" parseHostname="on" ignoreTimestamp="off" useSysTimeStamp="off")
input(type="imtcp" address="127.0.0.1" port="%[2]s")
input(type="imtcp" address="127.0.0.1" port="%[3]s" streamDriver.name="ossl" streamDriver.mode="1" streamDriver.authMode="x509/certvalid")
template(name="parsed" type="string"
         string="%%protocol-version%% %%pri-text%% %%timereported:::date-rfc3339%% %%hostname%% %%app-name%% %%msgid%%|%%msg%%\n")
if $app-name == "sightline" then action(type="omfile" file="%[1]s/messages" template="parsed")
`

func TestRsyslog(t *testing.T) {
	t.Parallel()
	dir, plain, secure := t.TempDir(), freeAddress(t), freeAddress(t)
	sinks := []string{"url: 'tcp://" + plain + "'", "url: 'tls://" + secure + "', " + certify(t, dir), "url: 'udp://" + plain + "'", "url: 'unix://" + dir + "/log'"}
	config := fmt.Sprintf(rsyslogConfig, dir, strings.TrimPrefix(plain, "127.0.0.1:"), strings.TrimPrefix(secure, "127.0.0.1:"))
	server := serve(t, dir, config, secure, "rsyslogd", "-n", "-iNONE", "-f", dir+"/config")

	sent := append(samples(), readings()...)
	var want []*finding.Record
	for _, r := range sent {
		want = append(want, r.Within(maxSyslogJSON))
	}
	if !want[2].Truncated || !want[8].Truncated {
		t.Fatal("no sample is too long")
	}
	for i, spec := range sinks {
		must(t, open(t, "type: syslog, %s", spec).Send(t.Context(), sent))
		var headers []string
		var texts strings.Builder
		for _, line := range server.awaitLines("messages", (i+1)*len(want))[i*len(want):] {
			header, text, _ := strings.Cut(line, "|")
			headers = append(headers, header)
			texts.WriteString(text + "\n")
		}
		equal(t, spec, decodeLines(t, texts.String()), want)
		equal(t, spec, headers[0], "1 local0.warning 2026-01-01T10:00:01.250000Z n1 sightline violation")
		equal(t, spec, headers[6], "1 local0.notice 2026-01-01T10:00:01.250000Z n1 sightline suppression")
		equal(t, spec, headers[7], "1 local0.crit 2026-01-01T10:00:01.250000Z n1 sightline detection")
		equal(t, spec, headers[10], "1 local0.crit 2026-01-01T10:00:01.250000Z n1 sightline malware")
	}

	must(t, server.Stop())
	for _, spec := range sinks {
		retriable(t, open(t, "type: syslog, %s", spec).Send(t.Context(), samples()), "connection refused")
	}
}

// A write to a socket succeeds whether or not anything reads it.
func TestSyslogReceiverThatDoesNotRead(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	d := open(t, "type: syslog, url: 'tcp://%s'", listener.Addr())

	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = conn.Read(make([]byte, 1))
			conn.Close()
		}
	}()
	retriable(t, d.Send(t.Context(), samples()[:1]), listener.Addr().String())

	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	retriable(t, d.Send(ctx, samples()[:1]), "did not read to the end")
}
