package finding

// Change is what became of a file.
type Change string

// The changes.
const (
	Created      Change = "Created"
	Modified     Change = "Modified"
	Removed      Change = "Removed"
	Renamed      Change = "Renamed"
	ModeChanged  Change = "ModeChanged"
	OwnerChanged Change = "OwnerChanged"
	// Touched is a write or a change of attributes that left the content, the mode and the owner as they were.
	Touched Change = "Touched"
	// Transient is a file that was made, and was gone before it could be read.
	Transient Change = "Transient"
)

// FileChange is a change in a folder whose integrity is watched. The record's target is the path.
type FileChange struct {
	Change Change `json:"change"`
	// Type is file, folder, symlink, fifo, socket or device.
	Type string `json:"type,omitempty"`
	// From is the path that it had before a rename.
	From string `json:"from,omitempty"`
	// Before and After are SHA-256 sums in hex, of a file's content or of a link's text.
	Before string `json:"sha256Before,omitempty"`
	After  string `json:"sha256After,omitempty"`
	// A mode is four octal digits, and an owner is uid:gid.
	ModeBefore  string `json:"modeBefore,omitempty"`
	ModeAfter   string `json:"modeAfter,omitempty"`
	OwnerBefore string `json:"ownerBefore,omitempty"`
	OwnerAfter  string `json:"ownerAfter,omitempty"`
	// FoundBy is fanotify, or scan, which knows no process.
	FoundBy string `json:"foundBy"`
	// Operations are those of the burst, out of create, write, attributes, rename and remove.
	Operations []string `json:"operations,omitempty"`
	// Others are the processes, besides the record's own, that had a part in the burst.
	Others []Ancestor `json:"otherProcesses,omitempty"`
	// EarlierProgram is what the process ran before its last exec, if the change may be older than that.
	EarlierProgram string `json:"earlierProgram,omitempty"`
}
