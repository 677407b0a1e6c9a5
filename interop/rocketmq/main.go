// Command rocketmq stands in for a RocketMQ name server and one broker, in tests.
//
// It speaks the classic remoting protocol with JSON headers, and refuses what a 5.3 broker with
// default settings refuses. It has no retries, delays, transactions, filters or retention.
package main

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"net/netip"
	"os"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "rocketmq:", err)
		os.Exit(1)
	}
}

func run(arguments []string) error {
	flags := flag.NewFlagSet("rocketmq", flag.ExitOnError)
	nameServerFlag := flags.String("name-server", "", "the name server's loopback `IP:PORT`")
	brokerFlag := flags.String("broker", "", "the broker's loopback `IP:PORT`")
	data := flags.String("data", "", "the `directory` for topics, messages and offsets")
	var login account
	flags.StringVar(&login.accessKey, "access-key", "", "the only user that the broker lets in")
	flags.StringVar(&login.secretKey, "secret-key", "", "that user's secret")
	if err := flags.Parse(arguments); err != nil {
		return err
	}
	nameServerAddress, err := loopback("--name-server", *nameServerFlag)
	if err != nil {
		return err
	}
	brokerAddress, err := loopback("--broker", *brokerFlag)
	if err != nil {
		return err
	}
	switch {
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case *data == "":
		return errors.New("--data is required")
	case (login.accessKey == "") != (login.secretKey == ""):
		return errors.New("--access-key and --secret-key go together")
	}

	store, err := openStore(*data)
	if err != nil {
		return err
	}
	broker := newBroker(brokerAddress, store, login)
	brokerListener, err := net.Listen("tcp", brokerAddress.String())
	if err != nil {
		return err
	}
	// Last, so that whoever waits for this port finds everything ready.
	nameServerListener, err := net.Listen("tcp", nameServerAddress.String())
	if err != nil {
		return err
	}
	failed := make(chan error)
	go func() { failed <- serve(brokerListener, broker) }()
	go func() { failed <- serve(nameServerListener, nameServer{broker}) }()
	return <-failed
}

func loopback(name, text string) (netip.AddrPort, error) {
	address, err := netip.ParseAddrPort(text)
	if err != nil || !address.Addr().IsLoopback() || address.Port() == 0 {
		return address, fmt.Errorf("%s must be a loopback IP address and a port, not %q", name, text)
	}
	return address, nil
}
