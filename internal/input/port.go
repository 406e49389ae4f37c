package input

import (
	"fmt"
	"strconv"
)

// CheckPort refuses a number that no port has, which a URL's parser takes. It passes none, and a service's name.
func CheckPort(port string) error {
	number, err := strconv.ParseFloat(port, 64)
	if err == nil && (number < 0 || number > 65535) {
		return fmt.Errorf("the port %s is not from 0 to 65535", port)
	}
	return nil
}
