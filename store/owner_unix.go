//go:build unix

package store

import (
	"io/fs"
	"os"
	"syscall"
)

// inheritOwner keeps a file that root rewrites usable by the user whose cron job records into it.
func inheritOwner(path string, old fs.FileInfo) error {
	stat, ok := old.Sys().(*syscall.Stat_t)
	if !ok {
		return nil
	}
	isOwner := int(stat.Uid) == os.Geteuid()
	if isOwner && int(stat.Gid) == os.Getegid() {
		return nil
	}
	err := os.Lchown(path, int(stat.Uid), int(stat.Gid))
	if isOwner {
		return nil // the owner can use the file whatever its group
	}
	return err
}
