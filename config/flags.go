package config

import (
	"errors"
	"os"

	"github.com/spf13/pflag"
)

// AddFlags declares the flags that Load reads.
func AddFlags(flags *pflag.FlagSet) {
	const help = "A YAML file of settings. " + configVariable + " can name it too."
	flags.Var(&singlePath{path: os.Getenv(configVariable)}, "config", help)
	for _, s := range Settings() {
		if s.Key == manifestsKey {
			flags.Var(new(singlePath), s.Flag, s.Help)
		} else if s.Flag != "" {
			flags.String(s.Flag, "", s.Help)
		}
	}
}

// singlePath is a flag that people may well expect to add up, so it refuses to be replaced.
type singlePath struct {
	path    string
	isGiven bool
}

func (p *singlePath) Set(path string) error {
	if p.isGiven {
		return errors.New("it is given twice, and only one is read: for what differs, use ${var:NAME} or a variable")
	}
	p.path = path
	p.isGiven = true
	return nil
}

func (p *singlePath) String() string { return p.path }
func (*singlePath) Type() string     { return "string" }
