// Package fhirpath compiles and evaluates the part of FHIRPath that SQL on FHIR views use, over FHIR R4 JSON.
//
// Whatever is not supported is refused by Compile, with its position. Decimals keep their digits. An evaluation
// error names the operation and never a value, so that it can be logged. The package does no I/O.
package fhirpath
