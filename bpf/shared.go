package bpf

import (
	"sync"
	"weak"
)

// shared lets loads that overlap use one copy of what takes long to decode. It keeps nothing alive between them.
type shared[T any] struct {
	mu   sync.Mutex
	last weak.Pointer[T]
}

func (s *shared[T]) get(decode func() (*T, error)) (value *T, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if value = s.last.Value(); value == nil {
		value, err = decode()
		s.last = weak.Make(value)
	}
	return value, err
}
