package finding

// Inventory is the outcome of an image's scan.
type Inventory struct {
	Digest   string `json:"digest"`
	Packages int    `json:"packages"`
}
