//go:build !unix

package store

import "io/fs"

func inheritOwner(string, fs.FileInfo) error { return nil }
