package slurmlab

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
)

func (l *Lab) startAccounting(ctx context.Context) error {
	password := rand.Text()
	if err := l.startDatabase(ctx, password); err != nil {
		return err
	}
	err := l.writeLines("slurmdbd.conf",
		"AuthType=auth/munge",
		"AuthInfo=socket="+l.path("run/munge.sock"),
		"CommunicationParameters=NoInAddrAny",
		"DbdHost="+l.site.host,
		"DbdAddr="+l.site.address,
		"DbdPort="+l.ports.port(accountingPort),
		"SlurmUser="+l.site.user,
		"PidFile="+l.path("run/slurmdbd.pid"),
		"LogFile="+l.path("log/slurmdbd.log"),
		"StorageType=accounting_storage/mysql",
		"StorageHost="+l.site.address,
		"StoragePort="+l.ports.port(databasePort),
		"StorageUser=slurm",
		"StoragePass="+password,
	)
	if err != nil {
		return err
	}
	if err := l.spawn(accountingDaemon, "slurmdbd", "-D"); err != nil {
		return err
	}
	return l.awaitSuccess(ctx, accountingDaemon, "sacctmgr", "-n", "list", "cluster")
}

func (l *Lab) startDatabase(ctx context.Context, password string) error {
	server := []string{"--no-defaults", "--datadir=" + l.path("db"), "--tmpdir=" + l.path("run"), "--user=" + l.site.user,
		"--innodb-log-file-size=16M", "--innodb-flush-log-at-trx-commit=0", "--debug-no-sync",
		"--loose-innodb-snapshot-isolation=OFF"} // Otherwise slurmdbd dies when two of its writes meet.
	socket := "--socket=" + l.path("run/db.sock")
	install := slices.Concat(server, []string{"--skip-test-db", "--skip-name-resolve", "--auth-root-authentication-method=socket",
		"--auth-root-socket-user=" + l.site.user})
	if err := l.spawn(databaseDaemon, "mariadb-install-db", install...); err != nil {
		return err
	}
	if err := l.awaitExit(ctx, databaseDaemon); err != nil {
		return err
	}
	err := l.spawn(databaseDaemon, "mariadbd", slices.Concat(server, []string{socket, "--skip-name-resolve",
		"--bind-address=" + l.site.address, "--port=" + l.ports.port(databasePort)})...)
	if err != nil {
		return err
	}
	grant := fmt.Sprintf("create user if not exists slurm identified by '%s'; grant all on slurm_acct_db.* to slurm", password)
	if err := l.writeLines("grant.sql", grant+";"); err != nil {
		return err
	}
	return l.awaitSuccess(ctx, databaseDaemon, "mariadb", "--no-defaults", socket, "-u", l.site.user, "-e", "source "+l.path("grant.sql"))
}
