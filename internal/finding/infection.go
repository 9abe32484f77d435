package finding

// Infection is a signature's match in a file that was run.
type Infection struct {
	Signature string `json:"signature"`
	// SHA256 and Size are of the bytes that were scanned.
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
	// SignatureVersion is that of ClamAV's daily database, if clamd has one.
	SignatureVersion uint32 `json:"signatureVersion,omitempty"`
	// Running is set if the file was found as the program of a running process, and not by its exec.
	Running bool `json:"running,omitempty"`
}
