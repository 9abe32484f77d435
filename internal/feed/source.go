package feed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

const (
	requestTimeout = 10 * time.Second
	// roundTimeout and maxRequests are for all of a policy's expressions together.
	roundTimeout = 30 * time.Second
	maxRequests  = 16
	maxAnswer    = 4 << 20
)

// source makes one policy's requests.
type source struct {
	client    *http.Client
	cluster   *Cluster
	userAgent string
	// known holds the last good answer for each URL of the last round.
	known map[string]answer
}

type answer struct {
	status int
	header http.Header
	body   []byte
	err    error
}

func newSource(opts Options) *source {
	return &source{client: opts.network.client(opts.AllowLinkLocal), cluster: opts.Cluster, userAgent: opts.UserAgent}
}

// round is one evaluation of a policy, in which no request is made twice. It is a [policy.Source].
type round struct {
	*source
	ctx     context.Context // CEL's calls have none
	answers map[string]answer
	// retryAfter is the longest wait that a server has asked for.
	retryAfter time.Duration
}

func (s *source) begin(ctx context.Context) *round {
	return &round{source: s, ctx: ctx, answers: map[string]answer{}}
}

func (r *round) end() {
	known := map[string]answer{}
	for request, a := range r.answers {
		if a.status != http.StatusOK {
			a = r.known[request]
		}
		if a.header.Get("ETag") != "" || a.header.Get("Last-Modified") != "" {
			known[request] = a
		}
	}
	r.known = known
}

func (r *round) once(request string, do func(context.Context) answer) answer {
	a, made := r.answers[request]
	if made {
		return a
	}
	if len(r.answers) == maxRequests {
		return answer{err: fmt.Errorf("the policy makes more than the limit of %d requests", maxRequests)}
	}
	ctx, cancel := context.WithTimeout(r.ctx, requestTimeout)
	defer cancel()
	a = do(ctx)
	switch {
	case a.err == nil:
	case r.ctx.Err() != nil:
		a.err = fmt.Errorf("the policy's requests take more than the limit of %s", roundTimeout)
	case ctx.Err() != nil:
		a.err = fmt.Errorf("no whole answer within %s", requestTimeout)
	default:
		a.err = steady(a.err)
	}
	r.answers[request] = a
	return a
}

// Get names only the host in an error, since the rest of a URL may be a secret.
func (r *round) Get(address string) (status int, contentType string, body []byte, _ error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return 0, "", nil, errors.New(`its argument is not a URL such as "https://feed.example/list"`)
	}
	a := r.once(address, func(ctx context.Context) answer { return r.get(ctx, address) })
	if a.err != nil {
		return 0, "", nil, fmt.Errorf("%s: %w", u.Host, a.err)
	}
	return a.status, a.header.Get("Content-Type"), a.body, nil
}

func (r *round) get(ctx context.Context, address string) answer {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return answer{err: err}
	}
	request.Header.Set("User-Agent", r.userAgent)
	known, conditional := r.known[address]
	if tag := known.header.Get("ETag"); tag != "" {
		request.Header.Set("If-None-Match", tag)
	} else if conditional {
		request.Header.Set("If-Modified-Since", known.header.Get("Last-Modified"))
	}
	response, err := r.client.Do(request)
	if err != nil {
		return answer{err: err}
	}
	defer response.Body.Close()

	switch status := response.StatusCode; {
	case status == http.StatusNotModified && conditional:
		return known
	case status/100 != 2:
		r.retryAfter = max(r.retryAfter, retryAfter(response.Header.Get("Retry-After")))
		return answer{status: status}
	}
	body, err := readAll(response.Body)
	if err != nil {
		return answer{err: err}
	}
	return answer{status: response.StatusCode, header: response.Header, body: body}
}

// Resource reads one object.
func (r *round) Resource(apiVersion, resource, namespace, name string) ([]byte, error) {
	if r.cluster == nil {
		return nil, errors.New("there is no cluster to read from here; only the agent has one")
	}
	path, err := pathOf(apiVersion, resource, namespace, name)
	if err != nil {
		return nil, err
	}
	a := r.once(path, func(ctx context.Context) answer {
		body, err := r.cluster.get(ctx, path)
		return answer{body: body, err: err}
	})
	return a.body, a.err
}

// readAll counts the bytes as they are once decompressed.
func readAll(body io.Reader) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(body, maxAnswer+1))
	if err != nil {
		return nil, fmt.Errorf("read the answer: %w", steady(err))
	}
	if len(content) > maxAnswer {
		return nil, fmt.Errorf("the answer is larger than the limit of %d MiB", maxAnswer>>20)
	}
	return content, nil
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return time.Until(date)
	}
	return 0
}

// steady drops the URL from an error, and the local port, which would make each attempt's look new.
func steady(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		if lookup.IsNotFound {
			return errors.New("no such host")
		}
		return errors.New("the name could not be looked up")
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		return operation.Err
	}
	return err
}
