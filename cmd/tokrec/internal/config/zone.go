package config

import (
	"fmt"
	"os"
	"strings"
	"time"
	_ "time/tzdata" // for containers and systems that have no zone files
)

// LoadZone returns an IANA zone.
func LoadZone(name string) (*time.Location, error) {
	if strings.EqualFold(name, "local") {
		return SystemZone(), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("there is no time zone %q; write one like Europe/Berlin or UTC", name)
	}
	return zone, nil
}

// SystemZone is time.Local under its real name, where that can be told.
func SystemZone() *time.Location {
	name, isSet := os.LookupEnv("TZ")
	if !isSet {
		link, err := os.Readlink("/etc/localtime")
		if err != nil {
			return time.Local
		}
		name = link
	}
	if _, after, ok := strings.Cut(name, "zoneinfo/"); ok {
		name = after
	}
	name = strings.TrimPrefix(name, ":")
	if name == "Etc/UTC" {
		return time.UTC
	}
	if zone, err := time.LoadLocation(name); err == nil {
		return zone
	}
	return time.Local
}

// ZoneWarning says so if the config's zone is the system's, and TZ names none that Go can load. Otherwise it is empty.
func (c *Config) ZoneWarning() string {
	name := os.Getenv("TZ")
	if name == "" || c.ZoneOrSystem() != time.Local || time.Local.String() != "UTC" {
		return ""
	}
	return fmt.Sprintf("TZ=%s names no time zone, so days and months are those of UTC; "+
		"set TZ, or timezone in the config, to a name like Asia/Shanghai", name)
}
