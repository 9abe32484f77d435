package finding

// Infection is a signature's match in a file that was run.
type Infection struct {
	Signature string `json:"signature"`
	SHA256    string `json:"sha256"`
}
