package stitch

// Hints are what one try at an address tells the next about how to ask it.
// Stitching keeps them and does not look inside.
type Hints struct{}
