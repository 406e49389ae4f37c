package manifests

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/internal/view"
	"github.com/fhiroperator/fhir-operator/subscriptions"
)

//go:embed base/declarations
var defaults embed.FS

const maxFiles = 1000

// Folder is the text of a manifest folder.
type Folder []File

// File is the text of one manifest.
type File struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

// Read returns the manifests in dir, or the embedded defaults if dir is empty.
func Read(dir string) (Folder, error) {
	if dir == "" {
		return readFolder("base/declarations", files{defaults.ReadDir, defaults.ReadFile, path.Join})
	}
	return readFolder(dir, files{os.ReadDir, input.ReadFile, filepath.Join})
}

// files is a file system: the real one, or the embedded one.
type files struct {
	list func(dir string) ([]fs.DirEntry, error)
	read func(name string) ([]byte, error)
	join func(elements ...string) string
}

func readFolder(dir string, from files) (Folder, error) {
	entries, err := from.list(dir)
	if err != nil {
		return nil, fmt.Errorf("read the manifest folder: %w", err)
	}
	// A mounted ConfigMap keeps its real files in hidden folders.
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool {
		return e.IsDir() || !isManifestName(e.Name())
	})
	if len(entries) == 0 || len(entries) > maxFiles {
		const message = "the folder has %d .yaml, .yml or .json files, and needs from 1 to %d"
		return nil, input.Errors{{File: dir, Message: fmt.Sprintf(message, len(entries), maxFiles)}}
	}
	var folder Folder
	for _, entry := range entries {
		name := from.join(dir, entry.Name())
		text, err := from.read(name)
		if err != nil {
			return nil, err
		}
		folder = append(folder, File{name, string(text)})
	}
	return folder, nil
}

func isManifestName(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) &&
		!strings.HasPrefix(name, ".") && !slices.Contains(kustomizationNames, name)
}

// DefaultSubscriptions returns those of the embedded defaults, which the caller must not change.
func DefaultSubscriptions() []subscriptions.Declared { return defaultSet().Subscriptions }

var defaultSet = sync.OnceValue(func() Set {
	folder, _ := Read("") // They are embedded, and a test loads them.
	set, _ := folder.Parse(NoSecrets, nil)
	return set
})

// Parse checks and compiles the folder. Its error is an input.Errors, and comes with a Set of only the
// Subscriptions that have no mistake, and their queues, for commands that must work in an emergency.
func (folder Folder) Parse(secrets Secrets, variables Variables) (Set, error) {
	l := loader{secrets: secrets, variables: variables}
	l.set = Set{ViewFiles: map[string][]byte{}, folder: folder, variables: variables}
	var mistakes input.Errors
	for _, file := range folder {
		mistakes = append(mistakes, l.load(file)...)
	}
	if len(folder) > 0 && len(mistakes) == 0 && len(l.set.Subscriptions)+len(l.set.Queues)+len(l.set.Views) == 0 {
		mistakes = input.Errors{{File: filepath.Dir(folder[0].Name), Message: "the folder declares nothing"}}
	}
	if len(mistakes) > 0 {
		l.sound.Flaws = l.set.Flaws
		l.sound.folder = folder
		l.set = l.sound
	}
	slices.Sort(l.set.Queues)
	l.set.Queues = slices.Compact(l.set.Queues)
	if len(mistakes) > 0 {
		return l.set, mistakes
	}
	return l.set, nil
}

type loader struct {
	*input.File
	secrets    Secrets
	variables  Variables
	set, sound Set
}

// load adds what one file declares, and returns its mistakes.
func (l *loader) load(file File) input.Errors {
	l.File = input.Parse(file.Name, []byte(file.Text))
	if l.Err() != nil {
		return l.Errors
	}
	hadVariables := false
	for _, document := range l.Documents {
		hadVariables = l.fillIn(document) || hadVariables
	}
	unfilled := l.Errors
	l.Errors = nil
	if len(l.Documents) == 0 {
		l.Errorf(nil, "the file is empty")
	}
	for _, document := range l.Documents {
		if !isView(document) {
			l.declarations(document)
			continue
		}
		v := l.view(document)
		l.set.ViewFiles[v.Name] = []byte(file.Text)
		if hadVariables { // Whoever reads the record of it has no variables.
			l.set.ViewFiles[v.Name] = v.Definition
		}
	}
	l.set.Flaws = withoutSequels(l.set.Flaws, unfilled)
	return slices.Concat(unfilled, withoutSequels(l.Errors, unfilled))
}

func isView(document *yaml.Node) bool {
	fields := new(input.File).Fields(document, "")
	return fields["resourceType"] != nil || fields["resource"] != nil || fields["select"] != nil
}

const maxIdentifier = 63

// reservedColumns are the operator's own, and PostgreSQL's.
var reservedColumns = append(view.Bookkeeping(), "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")

func whyReserved(column string) string {
	if column == view.ResourceID {
		return "the name is reserved for the resource's own key: getResourceKey(), as text and outside any forEach"
	}
	return "the name is reserved for a bookkeeping column"
}

// view adds a view, if its names can be those of a table and its columns.
func (l *loader) view(document *yaml.Node) *view.View {
	v := view.CompileDocument(l.File, document)
	switch {
	case len(l.Documents) > 1:
		l.Errorf(document, "a ViewDefinition needs a file of its own")
	case v.Name == "":
		l.Errorf(document, "a view needs a name, which becomes the name of its table")
	case len(v.Name+view.ProjectionSuffix) > maxIdentifier:
		const message = "view %s: with %s added, the name is longer than PostgreSQL's limit of %d bytes"
		l.Errorf(document, message, v.Name, view.ProjectionSuffix, maxIdentifier)
	}
	for _, other := range l.set.Views {
		isOnesProjection := v.Name == other.Name+view.ProjectionSuffix || other.Name == v.Name+view.ProjectionSuffix
		if v.Name == other.Name || isOnesProjection {
			l.Errorf(document, "view %s: the name is taken by the view %s", v.Name, other.Name)
		}
	}
	for _, column := range v.Columns {
		at := &yaml.Node{Line: column.Line}
		if len(column.Name) > maxIdentifier {
			const message = "view %s: column %s: the name is longer than PostgreSQL's limit of %d bytes"
			l.Errorf(at, message, v.Name, column.Name, maxIdentifier)
		}
		if slices.Contains(reservedColumns, column.Name) && !column.IsResourceID {
			l.Errorf(at, "view %s: column %s: %s", v.Name, column.Name, whyReserved(column.Name))
		}
	}
	l.set.Flaws = append(l.set.Flaws, v.Flaws...)
	l.set.Views = append(l.set.Views, v)
	return v
}
