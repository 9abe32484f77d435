package canary

import (
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// Name is what the canary asks itself for.
const Name = "canary.invalid"

// Address returns what it answers with. Nothing is ever sent there.
func Address() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 53}) }

// resolve plays both ends of a lookup, and returns once the answer has arrived.
func resolve(resolver netip.AddrPort) error {
	const question = "\x06canary\x07invalid\x00" + "\x00\x01\x00\x01"
	query := []byte("\x00\x01\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00" + question)
	answer := slices.Concat(
		[]byte("\x00\x01\x81\x80\x00\x01\x00\x01\x00\x00\x00\x00"+question),
		[]byte("\xc0\x0c\x00\x01\x00\x01\x00\x00\x00\x3c\x00\x04"), Address().AsSlice()) // an A record, for 60 s

	family, address := sockaddr(resolver)
	client, server, err := socketPair(family, unix.SOCK_DGRAM)
	if err != nil {
		return err
	}
	defer unix.Close(client)
	defer unix.Close(server)
	if err := unix.Bind(server, address); err != nil {
		return err
	}
	asker, err := relay(client, server, query, address)
	if err == nil {
		_, err = relay(server, client, answer, asker)
	}
	return err
}

// relay sends a datagram from one socket, receives it at another, and returns where it came from.
func relay(from, to int, message []byte, address unix.Sockaddr) (unix.Sockaddr, error) {
	if err := unix.Sendto(from, message, 0, address); err != nil {
		return nil, err
	}
	_, sender, err := unix.Recvfrom(to, make([]byte, len(message)), 0)
	return sender, err
}
