package spool

import (
	"bytes"
	"fmt"
	"hash/crc32"
)

// Version 1 of the format: a file is named PLACE-RECORDS.v1, and each of its lines is a record's
// CRC-32 in eight hexadecimal digits, a space and the record. Later releases must go on reading it.
const (
	version    = 1
	nameLayout = "%016x-%d.v1"
	maxRecords = 1 << 16
)

type file struct {
	place   uint64
	records int
	size    int64
}

func (f file) name() string { return fmt.Sprintf(nameLayout, f.place, f.records) }

func parseName(name string) (f file, ok bool) {
	_, err := fmt.Sscanf(name, nameLayout, &f.place, &f.records)
	return f, err == nil && f.name() == name && f.records > 0 && f.records <= maxRecords
}

func checksum(record []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(record)) }

func appendLine(content, record []byte) []byte {
	return fmt.Appendf(content, "%s %s\n", checksum(record), record)
}

// parseLines returns the records that are intact, up to a limit.
func parseLines(content []byte, limit int) (records [][]byte) {
	for line := range bytes.Lines(content) {
		sum, record, ok := bytes.Cut(bytes.TrimSuffix(line, []byte("\n")), []byte(" "))
		if ok && string(sum) == checksum(record) && len(records) < limit {
			records = append(records, record)
		}
	}
	return records
}
