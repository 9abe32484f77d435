package finding

// Traffic is what a process exchanged with one peer in an interval.
type Traffic struct {
	Direction string `json:"direction"`
}
