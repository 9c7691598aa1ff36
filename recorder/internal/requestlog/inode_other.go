//go:build !unix

package requestlog

import "io/fs"

func inode(fs.FileInfo) uint64 { return 0 }
