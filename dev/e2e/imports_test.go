package e2e

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fhiroperator/fhir-operator/dev/rig"
)

// TestImportsPointTheWayTheDocsSay reads the table of packages in docs/architecture.md. A package may import only
// those in the rows below its own, and a library that a row names may be imported only there.
func TestImportsPointTheWayTheDocsSay(t *testing.T) {
	const module = "github.com/fhiroperator/fhir-operator/"
	var order []string
	packageRow := regexp.MustCompile("(?m)^\\| `([a-z/]+)` \\|")
	for _, row := range packageRow.FindAllStringSubmatch(rig.ProjectFile(t, "docs/architecture.md"), -1) {
		order = append(order, row[1])
	}
	confined := map[string]string{
		"golang.org/x/sync/errgroup":                    "internal/parallel",
		"github.com/spf13/viper":                        "config",
		"github.com/robfig/cron":                        "sweeper",
		"github.com/jackc/pgx":                          "internal/postgres",
		"github.com/Azure/azure-sdk-for-go/sdk/storage": "internal/queues",
		module + "internal/postgres":                    "cmd/operator",
		module + "config":                               "cmd/operator",
	}
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	rig.Must(t, err)
	for line := range strings.Lines(string(listing)) {
		imports := strings.Fields(line)
		from := strings.TrimPrefix(imports[0], module)
		if strings.HasPrefix(from, "dev/") {
			continue
		}
		if !slices.Contains(order, from) {
			t.Errorf("docs/architecture.md does not list %s", from)
		}
		for _, imported := range imports[1:] {
			to, isOurs := strings.CutPrefix(imported, module)
			if isOurs && slices.Index(order, to) <= slices.Index(order, from) {
				t.Errorf("%s imports %s, which is not below it", from, to)
			}
			for prefix, only := range confined {
				if strings.HasPrefix(imported, prefix) && from != only {
					t.Errorf("%s imports %s, which only %s may", from, imported, only)
				}
			}
		}
	}
}
