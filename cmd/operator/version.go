package main

import (
	"cmp"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version and commit are set by make. Otherwise they come from what go build has recorded.
var version, commit string

func buildInfo() map[string]string {
	info, _ := debug.ReadBuildInfo()
	var revision string
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			revision = setting.Value
		}
	}
	return map[string]string{
		"version": cmp.Or(version, info.Main.Version),
		"commit":  cmp.Or(commit, revision, "unknown"),
		"go":      info.GoVersion,
	}
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version and commit",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			info := buildInfo()
			return a.print(
				info,
				func(p *page) { p.line("operator %s, commit %s, %s", info["version"], info["commit"], info["go"]) },
			)
		},
	}
}
