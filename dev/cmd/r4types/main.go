// Command r4types prints the table of FHIR R4 element types that internal/fhirpath embeds. It reads the
// specification's StructureDefinitions from the jar in which HAPI ships them:
//
//	go run ./dev/cmd/r4types dev/hapi/target/lib/hapi-fhir-validation-resources-r4-8.8.0.jar >internal/fhirpath/r4.txt
package main

import (
	"archive/zip"
	"encoding/xml"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path"
	"strings"
)

type value struct {
	Value string `xml:"value,attr"`
}

type element struct {
	Path      value   `xml:"path"`
	Reference value   `xml:"contentReference"`
	Types     []value `xml:"type>code"`
}

type definition struct {
	Type       value     `xml:"type"`
	Base       value     `xml:"baseDefinition"`
	Kind       value     `xml:"kind"`
	Derivation value     `xml:"derivation"`
	Elements   []element `xml:"differential>element"`
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: r4types JAR")
	}
	jar, err := zip.OpenReader(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("# Derived by dev/cmd/r4types from the HL7 FHIR R4 (4.0.1) StructureDefinitions, which are CC0.")
	fmt.Println("# A line is: type, base type, then element:type pairs. A choice ends in [x] and lists its types.")
	for _, name := range []string{"profiles-types.xml", "profiles-resources.xml"} {
		text, err := fs.ReadFile(jar, "org/hl7/fhir/r4/model/profile/"+name)
		if err != nil {
			log.Fatal(err)
		}
		var bundle struct {
			Definitions []definition `xml:"entry>resource>StructureDefinition"`
		}
		if err := xml.Unmarshal(text, &bundle); err != nil {
			log.Fatal(err)
		}
		for _, d := range bundle.Definitions {
			if d.Derivation.Value != "constraint" && d.Kind.Value != "logical" {
				printTypes(d)
			}
		}
	}
}

// printTypes writes a line for the type, and one for each backbone element, which is named by its path.
func printTypes(d definition) {
	order := []string{d.Type.Value}
	lines := map[string]string{d.Type.Value: d.Type.Value + " " + path.Base(d.Base.Value)}
	for _, e := range d.Elements {
		dot := strings.LastIndexByte(e.Path.Value, '.')
		if dot < 0 || d.Kind.Value == "primitive-type" {
			continue
		}
		var codes []string
		for _, t := range e.Types {
			codes = append(codes, strings.Replace(t.Value, "http://hl7.org/fhirpath/System.String", "string", 1))
		}
		types := strings.Join(codes, ",") + strings.TrimPrefix(e.Reference.Value, "#")
		if types == "BackboneElement" || types == "Element" {
			order = append(order, e.Path.Value)
			lines[e.Path.Value] = e.Path.Value + " " + types
			types = e.Path.Value
		}
		lines[e.Path.Value[:dot]] += " " + e.Path.Value[dot+1:] + ":" + types
	}
	for _, name := range order {
		fmt.Println(lines[name])
	}
}
