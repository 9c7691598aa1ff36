//go:build !unix

package follow

import "io/fs"

func inode(fs.FileInfo) uint64 { return 0 }
