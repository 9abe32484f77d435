package finding

// FileChange is a change in a folder whose integrity is watched.
type FileChange struct {
	Change string `json:"change"`
	// Before and After are SHA-256 sums in hex.
	Before string `json:"sha256Before,omitempty"`
	After  string `json:"sha256After,omitempty"`
}
