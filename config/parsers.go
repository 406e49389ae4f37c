package config

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/fhiroperator/fhir-operator/internal/input"
	"github.com/fhiroperator/fhir-operator/sweeper"
)

func text(into *string) func(string) error {
	return func(value string) error {
		*into = value
		return nil
	}
}

func words(into *[]string) func(string) error {
	return func(value string) error {
		*into = strings.Fields(strings.ReplaceAll(value, ",", " "))
		return nil
	}
}

func oneOf(into *string, choices ...string) func(string) error {
	return func(value string) error {
		*into = strings.ToLower(value)
		if !slices.Contains(choices, *into) {
			return fmt.Errorf("%q is not one of %s", value, strings.Join(choices, ", "))
		}
		return nil
	}
}

func toggle(into *bool) func(string) error {
	return func(value string) (err error) {
		*into, err = strconv.ParseBool(value)
		if err != nil {
			return fmt.Errorf("%q is neither true nor false", value)
		}
		return nil
	}
}

func number(into *int, least, most int) func(string) error {
	return func(value string) (err error) {
		*into, err = strconv.Atoi(value)
		if err != nil || *into < least || *into > most {
			return fmt.Errorf("%q is not a whole number from %d to %d", value, least, most)
		}
		return nil
	}
}

func duration(into *time.Duration, least time.Duration) func(string) error {
	return func(value string) (err error) {
		*into, err = input.Duration(value)
		if err == nil && *into < least {
			return fmt.Errorf("%s is less than the least allowed, %s", value, least)
		}
		return err
	}
}

// offOrAtLeast is duration for a setting that zero switches off.
func offOrAtLeast(into *time.Duration, least time.Duration) func(string) error {
	return func(value string) error {
		if err := duration(into, 0)(value); err != nil || *into == 0 {
			return err
		}
		return duration(into, least)(value)
	}
}

func baseURL(into *string) func(string) error {
	return func(value string) error {
		u, err := url.Parse(value)
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return errors.New("it must be a URL that starts with http:// or https://")
		}
		if u.User != nil || u.RawQuery != "" || u.Fragment != "" {
			return errors.New("the URL must have no user, password, query or fragment")
		}
		if err := input.CheckPort(u.Port()); err != nil {
			return err
		}
		u.Host = strings.ToLower(u.Host)
		*into = strings.TrimRight(u.String(), "/?")
		return nil
	}
}

func address(into *string) func(string) error {
	return func(value string) error {
		*into = value
		_, port, err := net.SplitHostPort(value)
		if err != nil {
			return fmt.Errorf("%q is not host:port, such as 127.0.0.1:9090 or :9090", value)
		}
		return input.CheckPort(port)
	}
}

func queue(into *string) func(string) error {
	return func(value string) error {
		*into = value
		return input.CheckQueueName(value)
	}
}

func zone(into **time.Location) func(string) error {
	return func(value string) (err error) {
		*into, err = time.LoadLocation(value)
		return err
	}
}

// schedule relies on timezone coming earlier in the list of settings.
func (c *Config) schedule(into *sweeper.Schedule) func(string) error {
	return func(value string) (err error) {
		*into, err = sweeper.ParseSchedule(value, c.Timezone)
		return err
	}
}

func roots(into **x509.CertPool) func(string) error {
	return func(path string) error {
		pem, err := input.ReadFile(path)
		if err != nil {
			return err
		}
		pool, err := x509.SystemCertPool()
		if err != nil {
			return err
		}
		if !pool.AppendCertsFromPEM(pem) {
			return fmt.Errorf("%s holds no PEM certificate", path)
		}
		*into = pool
		return nil
	}
}
