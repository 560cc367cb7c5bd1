SELECT status, count(*) AS tickets, sum(minutes) AS minutes
FROM tickets
GROUP BY status
