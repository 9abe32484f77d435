// Package clamd runs the real clamd for tests, with signatures that they make for harmless files.
package clamd

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sightline-runtime/sightline/internal/lab/daemon"
)

// DatabaseName is what the result of [Database] must be called.
const DatabaseName = "daily.cud"

// Database returns an unsigned daily database. Each signature, by its name, matches the files that
// hold its text. Its version is the hour in which it was built.
func Database(built time.Time, signatures map[string]string) ([]byte, error) {
	var list strings.Builder
	for _, name := range slices.Sorted(maps.Keys(signatures)) {
		fmt.Fprintf(&list, "%s:0:*:%x\n", name, signatures[name])
	}
	header := fmt.Sprintf("ClamAV-VDB:%s:%d:%d:90:X:X:sightline:%d",
		built.UTC().Format("02 Jan 2006 15-04 -0700"), built.Unix()/3600, len(signatures), built.Unix())
	index := fmt.Sprintf("%s\ndaily.ndb:%d:%x\n", header, list.Len(), sha256.Sum256([]byte(list.String())))

	database := bytes.NewBuffer(fmt.Appendf(nil, "%-512s", header))
	zipped := gzip.NewWriter(database)
	archive := tar.NewWriter(zipped)
	var errs []error
	for _, file := range [][2]string{{"daily.info", index}, {"daily.ndb", list.String()}} {
		errs = append(errs, archive.WriteHeader(&tar.Header{Name: file[0], Mode: 0o644, Size: int64(len(file[1]))}))
		_, err := archive.Write([]byte(file[1]))
		errs = append(errs, err)
	}
	if err := errors.Join(append(errs, archive.Close(), zipped.Close())...); err != nil {
		return nil, fmt.Errorf("pack the signatures: %w", err)
	}
	return database.Bytes(), nil
}

// Server is a clamd with its socket and its files in a folder.
type Server struct {
	Program, Dir string
	// Settings are the first lines of clamd.conf, and so win over the rest.
	Settings []string
}

// Socket returns the path of its socket.
func (s Server) Socket() string { return filepath.Join(s.Dir, "clamd.sock") }

// Signatures returns the folder of its databases.
func (s Server) Signatures() string { return filepath.Join(s.Dir, "signatures") }

// Install replaces its daily database, which it reads when it starts or reloads.
func (s Server) Install(built time.Time, signatures map[string]string) error {
	database, err := Database(built, signatures)
	if err = cmp.Or(err, os.MkdirAll(s.Signatures(), 0o755)); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(s.Signatures(), DatabaseName), database, 0o644)
}

func (s Server) daemon() daemon.Daemon { return daemon.Daemon{Dir: s.Dir, Name: "clamd"} }

// Start returns once it answers.
func (s Server) Start(ctx context.Context) error {
	settings := slices.Concat(s.Settings, []string{
		"Foreground yes", "LocalSocket " + s.Socket(), "DatabaseDirectory " + s.Signatures(), "TemporaryDirectory " + s.Dir,
		"MaxThreads 4", "AlertExceedsMax yes", "Bytecode no",
	})
	config := filepath.Join(s.Dir, "clamd.conf")
	if err := os.WriteFile(config, []byte(strings.Join(settings, "\n")+"\n"), 0o644); err != nil {
		return err
	}
	// Since 1.4 it wants a folder of certificates, even if no database is signed.
	if err := s.daemon().Start("env", "CVD_CERTS_DIR="+s.Signatures(), s.Program, "--config-file", config); err != nil {
		return err
	}
	return s.daemon().Await(ctx, func(ctx context.Context) error { return s.Command(ctx, "PING") })
}

// Command gives it a command, such as RELOAD, and waits for the start of the answer.
func (s Server) Command(ctx context.Context, command string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", s.Socket())
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := fmt.Fprintf(conn, "z%s\x00", command); err != nil {
		return err
	}
	_, err = conn.Read(make([]byte, 64))
	return err
}

// Stop kills it.
func (s Server) Stop() error { return s.daemon().Stop() }
