package manifests

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/fhiroperator/fhir-operator/internal/input"
)

// kustomizationNames are those that Kustomize looks for. Such a file is no manifest.
var kustomizationNames = []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}

const declarationsConfigMap = "fhir-operator-declarations"

const kustomizationHead = `# Makes these files the Deployment's declarations.
# List this folder under components, and each new file here.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: ` + declarationsConfigMap + `
    behavior: replace
    # The operator follows its declarations while it runs, so the ConfigMap keeps its name.
    options: {disableNameSuffixHash: true}
    files:
`

// Kustomization is the file that takes a folder's manifests to the Pod.
func (folder Folder) Kustomization() File {
	var text strings.Builder
	text.WriteString(kustomizationHead)
	for _, file := range folder {
		fmt.Fprintf(&text, "      - %s\n", filepath.Base(file.Name))
	}
	return File{kustomizationNames[0], text.String()}
}

// CheckKustomization finds the manifests that would never reach the Pod. It goes by the kustomization in their folder,
// or else by the one above it, if that names any file of the folder. Its mistakes are an input.Errors.
func (s Set) CheckKustomization(dir string) error {
	if dir == "" || len(s.folder) == 0 {
		return nil
	}
	file, listed, err := listedFiles(dir, dir)
	if err == nil && file == nil {
		file, listed, err = listedFiles(filepath.Join(dir, ".."), dir)
		if len(listed) == 0 {
			return nil
		}
	}
	if err != nil {
		return err
	}
	for _, manifest := range s.folder {
		name := filepath.Base(manifest.Name)
		if !slices.ContainsFunc(listed, func(l listedFile) bool { return l.name == name }) {
			file.Errorf(nil, "%s is not among the files of a configMapGenerator, so it never reaches the Pod", name)
		}
	}
	for _, l := range listed {
		isIt := func(manifest File) bool { return filepath.Base(manifest.Name) == l.name }
		if isManifestName(l.name) && !slices.ContainsFunc(s.folder, isIt) {
			file.Errorf(l.at, "%s is listed, and is not in the folder", l.name)
		}
	}
	return file.Err()
}

// listedFile is a file's base name, with its place in a kustomization.
type listedFile struct {
	name string
	at   *yaml.Node
}

// generatorEntry is one of a configMapGenerator's files, as it is written.
type generatorEntry struct {
	configMap string
	at        *yaml.Node
}

// listedFiles returns the kustomization in one folder, if there is any, with the files that it takes from dir.
func listedFiles(in, dir string) (file *input.File, listed []listedFile, err error) {
	file, err = readKustomization(in)
	if file == nil || err != nil {
		return nil, nil, err
	}
	wanted, err := filepath.Abs(dir)
	if err != nil {
		return nil, nil, err
	}
	for _, n := range generatedFiles(file) {
		source := file.String(n.at, "a file")
		path := source[strings.Index(source, "=")+1:]
		key, _, hasKey := strings.Cut(source, "=")
		from, _ := filepath.Abs(filepath.Join(in, filepath.Dir(path)))
		switch {
		case from != wanted && n.configMap == declarationsConfigMap && in == dir:
			file.Errorf(n.at, "%s would reach the Pod unchecked, since it is not in this very folder", path)
		case from != wanted:
		case hasKey && isManifestName(filepath.Base(path)) != isManifestName(key):
			file.Errorf(n.at, "in the Pod, %s is named %s, which changes whether it is read", path, key)
		default:
			listed = append(listed, listedFile{filepath.Base(path), n.at})
		}
	}
	return file, listed, file.Err()
}

// generatedFiles returns the entries of every configMapGenerator.
func generatedFiles(file *input.File) (entries []generatorEntry) {
	for _, document := range file.Documents {
		generators := file.Fields(document, "a kustomization")["configMapGenerator"]
		for _, generator := range file.List(generators, "configMapGenerator") {
			fields := file.Fields(generator, "a generator")
			for _, n := range file.List(fields["files"], "files") {
				entries = append(entries, generatorEntry{file.String(fields["name"], "name"), n})
			}
		}
	}
	return entries
}

// readKustomization returns nil for a folder without one.
func readKustomization(dir string) (*input.File, error) {
	for _, name := range kustomizationNames {
		path := filepath.Join(dir, name)
		text, err := input.ReadFile(path)
		if !errors.Is(err, fs.ErrNotExist) {
			return input.Parse(path, text), err
		}
	}
	return nil, nil
}
