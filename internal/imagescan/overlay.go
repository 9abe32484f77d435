package imagescan

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/internal/rootfs"
)

// maxLinks is the most inodes of a layer whose names are remembered. Further hard links are sent as copies.
const maxLinks = 1 << 14

// overlay is the read-only part of a container's root.
type overlay struct {
	// lower has the base layer first.
	lower []string
	// opaque is the attribute of a folder that hides those below it.
	opaque string
}

// parseOverlay reads the options of a mount as the kernel shows them.
func parseOverlay(options string) (overlay, error) {
	o, upper := overlay{opaque: "trusted.overlay.opaque"}, ""
	for option := range strings.SplitSeq(options, ",") {
		name, value, _ := strings.Cut(option, "=")
		switch value = unescape(value); name {
		case "lowerdir":
			o.lower = append(o.lower, splitFolders(value)...)
		case "lowerdir+":
			o.lower = append(o.lower, value)
		case "datadir+":
			o.lower = append(o.lower, "")
		case "upperdir":
			upper = value
		case "userxattr":
			o.opaque = "user.overlay.opaque"
		}
	}
	if len(o.lower) == 0 || slices.Contains(o.lower, "") {
		return overlay{}, errors.New("its root has no layers that are plain folders")
	}
	for n, dir := range o.lower {
		if path.IsAbs(dir) {
			continue
		}
		// To fit many layers in a page, runtimes name them from the folder that holds all of them.
		if !path.IsAbs(upper) {
			return overlay{}, errors.New("its layers are named from a folder that is not known")
		}
		o.lower[n] = path.Join(upper, "../..", dir)
	}
	slices.Reverse(o.lower)
	return o, nil
}

// unescape undoes the kernel's \ooo.
func unescape(s string) string {
	var plain []byte
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c == '\\' && i+3 < len(s) {
			if code, err := strconv.ParseUint(s[i+1:i+4], 8, 8); err == nil {
				c, i = byte(code), i+3
			}
		}
		plain = append(plain, c)
	}
	return string(plain)
}

// splitFolders splits at each colon that has no backslash before it.
func splitFolders(list string) (folders []string) {
	var folder []byte
	for i := 0; i < len(list); i++ {
		switch {
		case list[i] == ':':
			folders, folder = append(folders, string(folder)), nil
			continue
		case list[i] == '\\' && i+1 < len(list):
			i++
		}
		folder = append(folder, list[i])
	}
	return append(folders, string(folder))
}

// reach turns the host's names of the layers into this process's. It refuses the layers of a lazy
// snapshotter, since to read those is to pull them.
func (o overlay) reach(host rootfs.Root) error {
	for n, dir := range o.lower {
		resolved, err := host.Resolve(dir)
		if err != nil {
			return err
		}
		o.lower[n] = host.Host(resolved)
		var disk unix.Statfs_t
		if err := unix.Statfs(o.lower[n], &disk); err != nil {
			return fmt.Errorf("layer %s: %w", dir, err)
		}
		if disk.Type == unix.FUSE_SUPER_MAGIC {
			return fmt.Errorf("layer %s is fetched on demand, so a scan would pull it", dir)
		}
	}
	return nil
}

// layers is a [syft.Layers].
func (o overlay) layers(each func(io.Reader) error) error {
	for _, dir := range o.lower {
		layer, pipe := io.Pipe()
		packed := make(chan struct{})
		go func() {
			defer close(packed)
			pipe.CloseWithError(o.pack(dir, pipe))
		}()
		err := each(layer)
		layer.Close()
		if <-packed; err != nil {
			return err
		}
	}
	return nil
}

// packer writes a folder as the tar file that it was unpacked from.
type packer struct {
	overlay
	out    *tar.Writer
	names  map[uint64]string // by inode
	buffer []byte
}

// pack follows no link, and opens nothing but folders and regular files.
func (o overlay) pack(dir string, to io.Writer) error {
	buffered := bufio.NewWriterSize(to, 64<<10)
	p := packer{o, tar.NewWriter(buffered), map[uint64]string{}, make([]byte, 64<<10)}
	err := filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || file == dir {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return p.add(file, file[len(dir)+1:], info)
	})
	if err != nil {
		return fmt.Errorf("read a layer: %w", err)
	}
	return errors.Join(p.out.Close(), buffered.Flush())
}

func (p packer) add(file, name string, info fs.FileInfo) (err error) {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return fmt.Errorf("%s has no inode", file)
	}
	header := &tar.Header{Name: name, Mode: int64(stat.Mode & 0o7777), ModTime: info.ModTime()}
	switch kind := stat.Mode & unix.S_IFMT; {
	case kind == unix.S_IFDIR:
		header.Typeflag = tar.TypeDir
		value := make([]byte, 1)
		if n, _ := unix.Lgetxattr(file, p.opaque, value); n == 1 && value[0] == 'y' {
			return errors.Join(p.out.WriteHeader(header), p.out.WriteHeader(&tar.Header{Name: name + "/.wh..wh..opq"}))
		}
	case kind == unix.S_IFCHR && stat.Rdev == 0:
		header.Name = path.Join(path.Dir(name), ".wh."+path.Base(name))
	case kind == unix.S_IFLNK:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(file); err != nil {
			return err
		}
	case kind != unix.S_IFREG:
		header.Typeflag = tar.TypeFifo // it hides what is below it, and has no content
	case p.names[stat.Ino] != "":
		header.Typeflag, header.Linkname = tar.TypeLink, p.names[stat.Ino]
	default:
		if stat.Nlink > 1 && len(p.names) < maxLinks {
			p.names[stat.Ino] = name
		}
		header.Size = info.Size()
		return p.copy(file, header)
	}
	return p.out.WriteHeader(header)
}

func (p packer) copy(file string, header *tar.Header) error {
	content, err := os.OpenFile(file, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer content.Close()
	if err := p.out.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.CopyBuffer(p.out, io.LimitReader(content, header.Size), p.buffer)
	return err
}
