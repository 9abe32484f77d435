package sink

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sightline-runtime/sightline/internal/bus"
	"github.com/sightline-runtime/sightline/internal/finding"
)

const (
	// clientLife is how long a client's connection, and the TLS files that it was made with, are used.
	clientLife     = time.Minute
	maxHeaderBytes = 16 << 10
	maxAnswerBytes = 64 << 10
)

// poster posts each batch as one JSON document.
type poster struct {
	address    *url.URL
	headersDir string
	tls        TLS
	agent      string
	encode     func([]*finding.Record) []byte

	client *http.Client
	made   time.Time
}

func jsonArray(records []*finding.Record) []byte {
	encoded := make([][]byte, len(records))
	for i, r := range records {
		encoded[i] = r.JSON()
	}
	return fmt.Appendf(nil, "[%s]\n", bytes.Join(encoded, []byte(",\n")))
}

func (p *poster) Check() error {
	if _, err := p.headers(); err != nil {
		return err
	}
	return p.connect()
}

func (p *poster) Close() {
	if p.client != nil {
		p.client.CloseIdleConnections()
		p.client = nil
	}
}

func (p *poster) connect() error {
	if p.client != nil && time.Since(p.made) < clientLife {
		return nil
	}
	p.Close()
	config, err := p.tls.load()
	if err != nil {
		return err
	}
	p.made, p.client = time.Now(), &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, ForceAttemptHTTP2: true,
			IdleConnTimeout: clientLife, TLSHandshakeTimeout: 10 * time.Second, MaxResponseHeaderBytes: maxAnswerBytes,
		},
		// A redirect could turn the request into a GET that succeeds, or take the headers elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return nil
}

// headers reads a folder as the kubelet lays out a Secret: a file for each key, and its own with a dot.
func (p *poster) headers() (http.Header, error) {
	headers := http.Header{"Content-Type": {"application/json"}, "User-Agent": {p.agent}}
	if p.headersDir == "" {
		return headers, nil
	}
	entries, err := os.ReadDir(p.headersDir)
	if err != nil {
		return nil, fmt.Errorf("headersDir: %w", err)
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		value, err := readHeader(filepath.Join(p.headersDir, entry.Name()))
		if err != nil {
			return nil, fmt.Errorf("headersDir: %w", err)
		}
		headers.Set(entry.Name(), value)
	}
	return headers, nil
}

func readHeader(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if !httpguts.ValidHeaderFieldName(filepath.Base(path)) || !info.Mode().IsRegular() || info.Size() > maxHeaderBytes {
		return "", fmt.Errorf("%q is not a file of up to 16 KiB with the name of a header", path)
	}
	content, err := os.ReadFile(path)
	value := strings.TrimSpace(string(content))
	if err == nil && !httpguts.ValidHeaderFieldValue(value) {
		err = fmt.Errorf("%s holds more than one line of text", path)
	}
	return value, err
}

func (p *poster) Send(ctx context.Context, records []*finding.Record) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.address.String(), bytes.NewReader(p.encode(records)))
	if err != nil {
		return steady(err)
	}
	if request.Header, err = p.headers(); err != nil {
		return err
	}
	request.Host = request.Header.Get("Host")
	if err := p.connect(); err != nil {
		return err
	}
	response, err := p.client.Do(request)
	if err != nil {
		p.Close()
		return fmt.Errorf("post to %s: %w", p.address.Host, steady(err))
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, io.LimitReader(response.Body, maxAnswerBytes)) // only so that the connection is kept
	if response.StatusCode/100 == 2 {
		return nil
	}

	// The body is left out, since it may quote the findings or the headers.
	err = fmt.Errorf("%s answered %d %s", p.address.Host, response.StatusCode, http.StatusText(response.StatusCode))
	if blamesContent(response.StatusCode) {
		return bus.RejectedError{Err: err}
	}
	if after := retryAfter(response.Header.Get("Retry-After")); after > 0 {
		return bus.ThrottledError{Err: err, After: after}
	}
	return err
}

// blamesContent is false for a wrong address or credential: that can be mended, so the findings wait.
func blamesContent(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusRequestEntityTooLarge || status == http.StatusUnprocessableEntity
}

func retryAfter(value string) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return time.Until(date)
	}
	return 0
}
