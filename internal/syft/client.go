package syft

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/sbom"
	"github.com/sightline-runtime/sightline/internal/text"
)

const healthPath, scanPath = "/v1/health", "/v1/scan"

// errUnreachable is in the error of a request that no scanner took.
var errUnreachable = errors.New("reach the scanner")

// Result is a scan as a cluster stores it.
type Result struct {
	Summary v1alpha1.SBOMSummary `json:"summary"`
	// Packed is what [sbom.Document.Pack] gave. The agent never opens it.
	Packed []byte `json:"packed"`
}

// Client talks to [Serve], and keeps no connection between requests. Syft parses what strangers
// wrote, so its answers are bounded like any other input.
type Client struct{ web *http.Client }

// NewClient makes no request.
func NewClient(socket string) Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errUnreachable, err)
		}
		return conn, nil
	}
	return Client{&http.Client{
		Transport:     &http.Transport{DialContext: dial, DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 16 << 10},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Check fails unless the scanner answers, and its last canary was found.
func (c Client) Check(ctx context.Context) error {
	_, err := c.ask(ctx, http.MethodGet, healthPath, "text/plain", nil)
	return err
}

// Scan streams the layers to the scanner. Its error wraps [sbom.ErrTooLarge] if that is the trouble.
func (c Client) Scan(ctx context.Context, request Request, layers Layers) (*Result, error) {
	body, pipe := io.Pipe()
	parts, sent := multipart.NewWriter(pipe), make(chan error, 1)
	go func() {
		err := send(parts, request, layers)
		pipe.CloseWithError(err)
		sent <- err
	}()
	answer, err := c.ask(ctx, http.MethodPost, scanPath, parts.FormDataContentType(), body)
	body.Close()
	if sendErr := <-sent; sendErr != nil && !errors.Is(sendErr, io.ErrClosedPipe) {
		return nil, sendErr
	} else if err != nil {
		return nil, err
	}
	var result Result
	if err = json.Unmarshal(answer, &result); err == nil && (len(result.Packed) == 0 || len(result.Packed) > sbom.MaxPacked) {
		err = fmt.Errorf("its document has %d bytes", len(result.Packed))
	}
	if err != nil {
		return nil, fmt.Errorf("read the scanner's answer: %w", err)
	}
	return &result, nil
}

func send(parts *multipart.Writer, request Request, layers Layers) error {
	first, err := parts.CreatePart(nil)
	if err != nil {
		return err
	}
	if err := json.NewEncoder(first).Encode(request); err != nil {
		return err
	}
	err = layers(func(layer io.Reader) error {
		part, err := parts.CreatePart(nil)
		if err == nil {
			_, err = io.Copy(part, layer)
		}
		return err
	})
	if err != nil {
		return err
	}
	return parts.Close()
}

// tooLargeError is an [sbom.ErrTooLarge] in the scanner's words.
type tooLargeError string

func (e tooLargeError) Error() string { return string(e) }
func (tooLargeError) Unwrap() error   { return sbom.ErrTooLarge }

func (c Client) ask(ctx context.Context, method, path, contentType string, body io.Reader) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://scanner"+path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", contentType)
	response, err := c.web.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		if err = failed.Err; !errors.Is(err, errUnreachable) {
			err = fmt.Errorf("the scanner ended without an answer, as it does when it runs out of memory: %w", err)
		}
	}
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, 2*sbom.MaxPacked))
	if response.StatusCode == http.StatusOK {
		return answer, err
	}
	message := text.Safe(strings.ReplaceAll(strings.TrimSpace(text.Head(string(answer[:min(len(answer), 1000)]), 900)), "\n", ". "))
	if response.StatusCode == http.StatusRequestEntityTooLarge {
		return nil, tooLargeError(message)
	}
	return nil, errors.New(cmp.Or(message, response.Status))
}
