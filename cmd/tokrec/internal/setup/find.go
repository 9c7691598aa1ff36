// Package setup finds the LLM servers that run on this machine, and works out what the config lacks of them.
package setup

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/procs"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder"
)

// Server is a server that could be a target.
type Server struct {
	// Title names the program, if the server was found among the processes.
	Title string
	// Name is for a target that has none yet. It may be empty.
	Name, Address, Log string
	// CanLog says that the program is one whose log tokrec reads.
	CanLog bool
	// Obstacle, unless empty, says why the server must not be contacted. Address and Log are then guesses.
	Obstacle string
}

// wasFound is false for a server that a person has named.
func (s Server) wasFound() bool { return s.Title != "" }

// Given returns the servers of targets that a person has named. log may be empty.
func Given(named []recorder.Target, log string) (servers []Server) {
	for _, t := range named {
		if t.Address != "" { // the others are configured replicas
			servers = append(servers, Server{Name: t.Name, Address: t.Address, Log: log})
		}
	}
	return servers
}

// Find returns the servers among some processes. It contacts none of them. What
// a server has started is part of it, as a router's models are, and is not listed.
func Find(processes []procs.Process) (servers []Server) {
	children := map[int][]procs.Process{}
	for _, p := range processes {
		children[p.ParentID] = append(children[p.ParentID], p)
	}
	var isPartOfServer []int
	for _, p := range processes {
		if programOf(p.Args) == nil {
			continue
		}
		for _, descendant := range withDescendants(p, children)[1:] {
			isPartOfServer = append(isPartOfServer, descendant.ID)
		}
	}
	for _, p := range processes {
		if program := programOf(p.Args); program != nil && !slices.Contains(isPartOfServer, p.ID) {
			servers = append(servers, program.describe(withDescendants(p, children)))
		}
	}
	return servers
}

func withDescendants(p procs.Process, children map[int][]procs.Process) []procs.Process {
	family := []procs.Process{p}
	for _, child := range children[p.ID] {
		family = append(family, withDescendants(child, children)...)
	}
	return family
}

// describe takes a server's process, and then its descendants, of which one may hold its socket.
func (p *program) describe(family []procs.Process) Server {
	process := family[0]
	server := Server{Title: p.title, CanLog: p.hasLog}
	if p.hasLog {
		server.Log = logOf(process)
	}
	var isListening bool
	if socket := p.socket.of(process); socket != "" && strings.HasSuffix(socket, p.socketSuffix) {
		server.Name = p.name + "-" + strings.TrimSuffix(filepath.Base(socket), ".sock")
		server.Address = "unix://" + process.Absolute(socket)
		isListening = process.ListensAtPath(socket)
	} else {
		var address netip.AddrPort
		address, isListening = listenerAt(p.portOf(process), family)
		server.Name = fmt.Sprintf("%s-%d", p.name, address.Port())
		server.Address = p.schemeOf(process) + address.String() + p.prefix.of(process)
	}
	switch {
	case !process.IsReadable():
		server.Obstacle = "runs as another user"
	case !process.SharesOurNetwork():
		server.Obstacle = "runs in a container"
	case !isListening:
		server.Obstacle = "does not listen where its flags say, or not yet"
	}
	return server
}

// portOf reads a setting of 8080, :8080 or http://host:8080. Any other gives the default.
func (p *program) portOf(process procs.Process) uint16 {
	value := strings.TrimRight(p.port.of(process), "/")
	port, err := strconv.ParseUint(value[strings.LastIndexByte(value, ':')+1:], 10, 16)
	if err != nil {
		return p.defaultPort
	}
	return uint16(port)
}

func (p *program) schemeOf(process procs.Process) string {
	if p.certificate.of(process) != "" {
		return "https://"
	}
	return "http://"
}

// listenerAt returns the address at which one of some processes listens on a port. If none does, it is that port on loopback.
func listenerAt(port uint16, family []procs.Process) (_ netip.AddrPort, ok bool) {
	loopback := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)
	for _, process := range family {
		for _, listener := range process.Listeners() {
			switch {
			case listener.Port() != port:
			case listener.Addr().IsUnspecified():
				return loopback, true
			default:
				return listener, true
			}
		}
	}
	return loopback, false
}

// logOf returns where a process's standard error goes, as a target's log, or "".
func logOf(process procs.Process) string {
	// A path that is no plain text could not be written into the config.
	if file := process.ErrorFile(); file != "" && plain.Text(file) == file {
		return file
	}
	service, isOfUser := process.Service()
	switch {
	case service == "" || process.IsReadable() && !process.WritesToJournal():
		return ""
	case isOfUser:
		return "journal-user:" + service
	}
	return "journal:" + service
}

// Command returns the command that sets the server up without looking at its process.
func (s Server) Command() string {
	command := "tokrec setup " + plain.Quoted(s.Name) + "=" + plain.Quoted(s.Address)
	if s.Log != "" {
		command += " --log " + plain.Quoted(s.Log)
	}
	return command
}
