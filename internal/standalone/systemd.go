package standalone

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// notify tells systemd of a state, as sd_notify(3) does, if systemd is waiting to hear. It does not block.
func notify(state string) error {
	address := os.Getenv("NOTIFY_SOCKET")
	if address == "" {
		return nil
	}
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err == nil {
		defer unix.Close(socket)
		err = unix.Sendto(socket, []byte(state), 0, &unix.SockaddrUnix{Name: address})
	}
	if err != nil {
		return fmt.Errorf("notify systemd: %w", err)
	}
	return nil
}
