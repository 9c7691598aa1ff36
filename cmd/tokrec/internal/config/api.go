package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/internal/wildcard"
	"github.com/tokrec/tokrec/query"
)

// apiEntry is an [[api]] as it is written.
type apiEntry struct {
	Name       string `toml:"name"`
	Prompt     digits `toml:"prompt"`
	Cached     digits `toml:"cached"`
	Generation digits `toml:"generation"`
}

func (c *Config) addAPI(entry apiEntry) error {
	switch {
	case strings.TrimSpace(entry.Name) == "":
		return errors.New(`it has no name; add one like name = "sonnet"`)
	case strings.Contains(entry.Name, "="):
		return errors.New("name: --price would read a name with = in it as prices; choose another")
	case slices.ContainsFunc(c.APIs, func(api query.API) bool { return api.Name == entry.Name }):
		return fmt.Errorf("name: an earlier api is named %q too; give each its own name", entry.Name)
	case entry.Prompt == "" || entry.Generation == "":
		return errors.New("it needs both prompt and generation, per million tokens")
	}
	price, err := priceEntry{Prompt: entry.Prompt, Cached: entry.Cached, Generation: entry.Generation}.price(nil)
	if err != nil {
		return err
	}
	c.APIs = append(c.APIs, query.API{Name: entry.Name, Price: price})
	return nil
}

// PriceOf returns the prices that --price gives, or those of the [[api]] that it names.
func (c *Config) PriceOf(flag Price) (query.Price, error) {
	if flag.api == "" {
		return flag.amounts, nil
	}
	var names []string
	for _, api := range c.APIs {
		if api.Name == flag.api {
			return api.Price, nil
		}
		names = append(names, api.Name)
	}
	return query.Price{}, fmt.Errorf("the config has no [[api]] named %q%s; add one, or %s", flag.api, wildcard.Suggestion(flag.api, names), priceAdvice)
}
