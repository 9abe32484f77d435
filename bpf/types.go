package bpf

import (
	"sync"
	"weak"

	"github.com/cilium/ebpf/btf"
)

// kernelTypes lets loads that overlap share one decoding of the kernel's BTF, which is about half of
// the work of each. It keeps nothing alive between them.
type kernelTypes struct {
	mu    sync.Mutex
	cache weak.Pointer[btf.Cache]
}

func (t *kernelTypes) share() *btf.Cache {
	t.mu.Lock()
	defer t.mu.Unlock()
	cache := t.cache.Value()
	if cache == nil {
		cache = btf.NewCache()
		t.cache = weak.Make(cache)
	}
	return cache
}
