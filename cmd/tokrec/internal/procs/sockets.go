package procs

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Listeners returns the TCP addresses at which the process itself listens.
func (p Process) Listeners() (addresses []netip.AddrPort) {
	const localColumn, stateColumn, inodeColumn, listening = 1, 3, 9, "0A"
	open := p.openFiles()
	for line := range strings.Lines(p.read("net/tcp") + p.read("net/tcp6")) {
		fields := strings.Fields(line)
		if len(fields) <= inodeColumn || fields[stateColumn] != listening || !slices.Contains(open, socketLink(fields[inodeColumn])) {
			continue
		}
		if address, ok := parseAddress(fields[localColumn]); ok {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// ListensAtPath reports whether the process has a Unix socket that it has bound to a path.
func (p Process) ListensAtPath(path string) bool {
	const inodeColumn = 6
	open := p.openFiles()
	for line := range strings.Lines(p.read("net/unix")) {
		fields := strings.Fields(line)
		if strings.HasSuffix(line, " "+path+"\n") && len(fields) > inodeColumn && slices.Contains(open, socketLink(fields[inodeColumn])) {
			return true
		}
	}
	return false
}

// openFiles returns where each of the process's file descriptors leads.
func (p Process) openFiles() (links []string) {
	entries, _ := os.ReadDir(filepath.Join(p.folder, "fd"))
	for _, entry := range entries {
		links = append(links, p.link("fd/"+entry.Name()))
	}
	return links
}

func socketLink(inode string) string { return "socket:[" + inode + "]" }

// parseAddress reads "0100007F:1F90". The IP address is in 32-bit words of the machine's byte order.
func parseAddress(text string) (_ netip.AddrPort, ok bool) {
	ipText, portText, _ := strings.Cut(text, ":")
	raw, ipErr := hex.DecodeString(ipText)
	port, portErr := strconv.ParseUint(portText, 16, 16)
	if ipErr != nil || portErr != nil || len(raw)%4 != 0 {
		return netip.AddrPort{}, false
	}
	for word := range slices.Chunk(raw, 4) {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	ip, ok := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(ip.Unmap(), uint16(port)), ok
}
