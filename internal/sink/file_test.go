package sink

import (
	"encoding/csv"
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sightline-runtime/sightline/internal/finding"
)

func printable(t *testing.T, what, text string) {
	t.Helper()
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		t.Errorf("%s is not plain text: %q", what, text)
	}
}

func decodeLines(t *testing.T, lines string) (records []*finding.Record) {
	t.Helper()
	for line := range strings.Lines(lines) {
		printable(t, "a line", strings.TrimSuffix(line, "\n"))
		r := new(finding.Record)
		must(t, json.Unmarshal([]byte(line), r))
		records = append(records, r)
	}
	return records
}

type writes []string

func (w *writes) Write(p []byte) (int, error) {
	*w = append(*w, string(p))
	return len(p), nil
}

func TestStandardOutputGetsWholeLinesInAtomicWrites(t *testing.T) {
	long := *samples()[0]
	long.Target = strings.Repeat("x", 2*atomicWrite)
	records := slices.Concat(slices.Repeat(samples(), 10), []*finding.Record{&long}, samples())
	var got writes
	must(t, (&stream{out: &got}).Send(t.Context(), records))
	equal(t, "the lines", decodeLines(t, strings.Join(got, "")), records)
	for _, write := range got {
		if lines := strings.Count(write, "\n"); !strings.HasSuffix(write, "\n") || len(write) > atomicWrite && lines > 1 {
			t.Errorf("a write of %d bytes has %d lines, and ends in %q", len(write), lines, write[len(write)-1])
		}
	}
	if len(got) >= len(records) {
		t.Errorf("%d records took %d writes", len(records), len(got))
	}
}

func TestJSONFile(t *testing.T) {
	path := t.TempDir() + "/findings"
	const torn = `{"id":"cut by a cra`
	must(t, os.WriteFile(path, []byte(torn), 0o600))
	d := open(t, "type: json, path: %s", path)
	must(t, d.Send(t.Context(), samples()))
	equal(t, "the lines after a torn one", decodeLines(t, strings.TrimPrefix(read(t, path), torn+"\n")), samples())

	must(t, os.Remove(path))
	must(t, d.Send(t.Context(), samples()[:1]))
	equal(t, "the file that replaces a removed one", decodeLines(t, read(t, path)), samples()[:1])
}

func TestCSV(t *testing.T) {
	path := t.TempDir() + "/findings"
	must(t, open(t, "type: csv, path: %s", path).Send(t.Context(), samples()[:2]))
	must(t, open(t, "type: csv, path: %s", path).Send(t.Context(), append(samples()[2:], readings()...)))
	rows, err := csv.NewReader(strings.NewReader(read(t, path))).ReadAll()
	must(t, err)
	equal(t, "rows", len(rows), 1+len(samples())+len(readings()))
	equal(t, "header", strings.Join(rows[0][:40], ","), "id,fingerprint,kind,first,last,count,policy,policyGeneration,behavior,target,action,message,coverage,"+
		"cluster,node,hostname,namespace,pod,podUID,ownerKind,ownerName,container,containerID,image,peer,domain,protocol,alpn,pid,uid,comm,path,args,parents,"+
		"severity,mitre,clusterUID,hostGeneration,fileChange,fileType")
	equal(t, "first row", strings.Join(rows[1][:38], ","), "id0,print0,violation,2026-01-01T10:00:00.25Z,2026-01-01T10:00:01.25Z,3,payments,4,open,/etc/shadow,Denied,,Covered,"+
		`prod,n1,n1,shop,api-0,0b5e,StatefulSet,api,app,e446,example.com/api:1,,,,,589,1000,cat,/bin/cat,'-cat "a b" --token=REDACTED,sh[573],,,c1d,`)
	equal(t, "the end of the host's row", rows[8][34:38], []string{"Critical", "TA0003 T1547.006", "c1d", "9f2c"})
	equal(t, "a target of any bytes", rows[2][9], `"/a\n<13>1 forged\x1b[2J\xff\",;=1"`)
	equal(t, "a target that is a formula", rows[6][9], "'=cmd|' /c calc'!a1")
	equal(t, "the end of a violation's row", strings.Join(rows[1][38:], ""), "")
	equal(t, "a flow's bytes", rows[10][slices.Index(rows[0], "trafficBytesSent")], "70")
	for _, row := range rows {
		printable(t, "a row", strings.Join(row, ""))
	}
}

func TestRotation(t *testing.T) {
	path := t.TempDir() + "/findings"
	d := open(t, "type: csv, path: %s, maxSize: 1Mi", path)
	rows := 0
	for read(t, path+".1") == "" {
		must(t, d.Send(t.Context(), samples()))
		if rows += len(samples()); rows > 1000 {
			t.Fatal("the file is never moved")
		}
	}
	equal(t, "lines in the new file", strings.Count(read(t, path), "\n"), 1+len(samples()))
	equal(t, "lines in the old file", strings.Count(read(t, path+".1"), "\n"), 1+rows-len(samples()))
}

func TestUnusableFile(t *testing.T) {
	retriable(t, open(t, "type: json, path: /dev/full").Send(t.Context(), samples()), "no space left")
	retriable(t, open(t, "type: json, path: %s/a/b", t.TempDir()).Check(), "no such file")
}
